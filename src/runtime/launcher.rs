//! Whoever started this process, as the process sees it.

use super::{Placement, pmi};
use crate::error::Result;
use std::cell::RefCell;
use std::collections::BTreeMap;

/// What PMI-1 and PMIx have in common.
pub trait Exchange {
    /// None if the launcher does not say.
    fn placement(&self, size: u32) -> Result<Option<Placement>>;
    fn appnum(&self) -> Result<Option<u32>>;
    fn universe_size(&self) -> Result<Option<u32>>;
    fn put(&self, key: &str, value: &[u8]) -> Result<()>;
    fn fence(&self) -> Result<()>;
    fn get(&self, rank: u32, key: &str) -> Result<Option<Vec<u8>>>;
    fn finalize(&self) -> Result<()>;
    /// Asks for the end of the whole job.
    fn abort(&self, status: u8);
}

pub enum Launcher {
    /// Tutti's `mpiexec`.
    Own(pmi::Client),
    Other(Box<dyn Exchange>),
}

impl Launcher {
    pub fn exchange(&self) -> &dyn Exchange {
        match self {
            Self::Own(client) => client,
            Self::Other(exchange) => exchange.as_ref(),
        }
    }
}

/// Stands in for the launcher of a process that has none.
#[derive(Default)]
pub struct Singleton(RefCell<BTreeMap<String, Vec<u8>>>);

impl Exchange for Singleton {
    fn placement(&self, _size: u32) -> Result<Option<Placement>> {
        Ok(Some(Placement::new([0])))
    }

    fn appnum(&self) -> Result<Option<u32>> {
        Ok(None)
    }

    fn universe_size(&self) -> Result<Option<u32>> {
        Ok(Some(crate::os::cpu::CpuSet::allowed().count().max(1) as u32))
    }

    fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        self.0.borrow_mut().insert(key.to_owned(), value.to_vec());
        Ok(())
    }

    fn fence(&self) -> Result<()> {
        Ok(())
    }

    fn get(&self, _rank: u32, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.0.borrow().get(key).cloned())
    }

    fn finalize(&self) -> Result<()> {
        Ok(())
    }

    fn abort(&self, _status: u8) {}
}
