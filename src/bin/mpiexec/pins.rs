//! The ways in which users name the CPUs of a rank.

use crate::binding::{Pick, Pin};
use crate::ranges;
use tutti::os::cpu::CPU_SET_WORDS;

const MOST_CPUS: u64 = CPU_SET_WORDS as u64 * 64;

/// Reads `3,0-1`, and keeps the order.
pub fn numbers(text: &str) -> Option<Vec<u32>> {
    let ranges = ranges::parse(&text.split(',').map(str::trim).collect::<Vec<_>>().join(","))?;
    let is_sane = ranges::count(&ranges) <= MOST_CPUS && ranges.iter().all(|(range, _)| *range.end() < MOST_CPUS);
    is_sane.then(|| ranges.into_iter().flat_map(|(range, _)| range).map(|number| number as u32).collect())
}

fn cpus(numbers: impl IntoIterator<Item = u32>) -> Pin {
    numbers.into_iter().map(|number| Pick::Cpu { number }).collect()
}

/// Open MPI's `0,2-3`, and with sockets `1:0-2,4`, `0:*` or `0:1;1:0`.
pub fn cells(text: &str) -> Option<Pin> {
    let (mut pin, mut package) = (Pin::new(), None);
    for mut item in text.split([',', ';']).map(str::trim) {
        if let Some((socket, rest)) = item.split_once(':') {
            (package, item) = (Some(socket.parse().ok()?), rest);
        }
        match item {
            "*" => pin.push(Pick::All { package }),
            _ => pin.extend(numbers(item)?.into_iter().map(|index| Pick::Cell { package, index })),
        }
        if pin.len() as u64 > MOST_CPUS {
            return None;
        }
    }
    Some(pin)
}

/// `0+2,1+3`: commas separate the ranks.
pub fn hydra_list(text: &str) -> Option<Vec<Pin>> {
    text.split(',').map(|rank| numbers(&rank.replace('+', ",")).map(cpus)).collect()
}

/// `1,0,4-7`: a CPU for each rank.
pub fn intel_list(text: &str) -> Option<Vec<Pin>> {
    Some(numbers(text)?.into_iter().map(|number| cpus([number])).collect())
}

/// `[55,aa]`: a hexadecimal mask for each rank.
pub fn masks(text: &str) -> Option<Vec<Pin>> {
    let mask = |mask: &str| {
        let digits = mask.trim().trim_start_matches("0x").chars().rev().map(|digit| digit.to_digit(16));
        let digits: Vec<u32> = digits.collect::<Option<_>>()?;
        let bits = (0..4 * digits.len() as u32).filter(|bit| digits[*bit as usize / 4] >> (bit % 4) & 1 == 1);
        Some(cpus(bits)).filter(|pin| !pin.is_empty())
    };
    text.strip_prefix('[')?.strip_suffix(']')?.split(',').map(mask).collect()
}
