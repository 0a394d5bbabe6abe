//! Reductions of device memory by the device, for the common operations and numbers. They give the host's bits, but for
//! the payload of a NaN.

use super::{Builtin, Kind, Reduction};
use crate::datatype::{Buffer, Format, Mirror};
use crate::error::Result;
use crate::os::cuda::{Combination, Context, Kernel, Stream};

/// A reduction that one context has a kernel for.
pub struct DeviceReduction {
    stream: Stream,
    kernel: Kernel,
    element_bytes: usize,
}

impl Reduction {
    fn combination(&self) -> Option<Combination> {
        let Kind::Builtin { op, element, .. } = self.0 else { return None };
        let (letter, bytes) = match (element.format(), op) {
            (Format::Signed | Format::Unsigned, Builtin::Band | Builtin::Bor | Builtin::Bxor) => ('b', element.size()),
            (Format::Signed, _) => ('s', element.size()),
            (Format::Unsigned, _) => ('u', element.size()),
            (Format::Real, _) => ('f', element.size()),
            (Format::Complex(part), Builtin::Sum) if part.format() == Format::Real => ('f', part.size()),
            _ => return None,
        };
        let operation = match (op, letter) {
            (Builtin::Sum, 'f') => "add.rn.<type> %a, %a, %b;",
            (Builtin::Sum, _) => "add.<type> %a, %a, %b;",
            (Builtin::Prod, 'f') => "mul.rn.<type> %a, %a, %b;",
            (Builtin::Prod, _) => "mul.lo.<type> %a, %a, %b;",
            (Builtin::Max, _) => "setp.gt.<type> %is, %a, %b; selp.<type> %a, %a, %b, %is;",
            (Builtin::Min, _) => "setp.lt.<type> %is, %a, %b; selp.<type> %a, %a, %b, %is;",
            (Builtin::Band, 'b') => "and.<type> %a, %a, %b;",
            (Builtin::Bor, 'b') => "or.<type> %a, %a, %b;",
            (Builtin::Bxor, 'b') => "xor.<type> %a, %a, %b;",
            _ => return None,
        };
        matches!(bytes, 4 | 8).then_some(Combination { letter, bytes, operation })
    }

    /// `None` unless there is a kernel, and both buffers are aligned arrays in one context.
    pub fn on_device(&self, [first, second]: [&Buffer; 2]) -> Option<DeviceReduction> {
        let (combination, (_, context)) = (self.combination()?, first.device_array()?);
        let suits = |buffer: &Buffer| {
            let (address, its_context) = buffer.device_array()?;
            (address.is_multiple_of(combination.bytes) && std::ptr::eq(its_context, context)).then_some(())
        };
        let kernel = suits(first).and(suits(second)).and_then(|()| context.kernel(Some(combination)))?;
        Some(DeviceReduction { stream: first.stream().ok()?, kernel, element_bytes: combination.bytes })
    }

    /// [`Reduction::apply`] in any kinds of memory.
    pub fn apply_anywhere(&self, left: &Buffer, right: &Buffer) -> Result<()> {
        if let Some(device) = self.on_device([left, right]) {
            return device.start(left, right, right).and(device.wait());
        }
        let (left, right) = (Mirror::typed(left)?.downloaded()?, Mirror::typed(right)?.downloaded()?);
        self.apply(&left.host, &right.host);
        right.upload()
    }
}

impl DeviceReduction {
    pub fn context(&self) -> &'static Context {
        self.stream.context()
    }

    /// Starts `result = left op right`, after those started before. The three are aligned arrays in its context.
    pub fn start(&self, left: &Buffer, right: &Buffer, result: &Buffer) -> Result<()> {
        if left.bytes() == 0 {
            return Ok(());
        }
        let address = |buffer: &Buffer| {
            let suits = |&(address, context): &(usize, &Context)| {
                std::ptr::eq(context, self.context()) && address.is_multiple_of(self.element_bytes)
            };
            buffer.device_array().filter(|it| suits(it) && buffer.bytes() >= left.bytes()).expect("the buffer suits").0
        };
        // SAFETY: each has just been checked.
        unsafe {
            self.stream.combine(self.kernel, [left, right, result].map(address), left.bytes() / self.element_bytes)
        }
    }

    pub fn wait(&self) -> Result<()> {
        self.stream.wait()
    }
}
