//! The other libraries' extensions that Tutti has, besides `ulfm`. `tools/extensions.py` lists those that are only other
//! names of standard calls, and those that Tutti lacks.

mod gpu;
#[cfg(abi = "mpich")]
mod mpich;
