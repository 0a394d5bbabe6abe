//! This instruction set's versions against the portable ones, and against the kernel and the C library.

use super::*;
use rustc_apfloat::Float;
use std::hint::black_box;
use std::time::{Duration, Instant};

#[test]
fn a_line_is_copied_from_every_alignment() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(align(64))]
    struct Lines([u8; 3 * LINE]);
    let from: Vec<u8> = (1..=255).collect();
    let kernels = [copy_line, copy_line_past_cache].into_iter().filter(|_| copies_lines());
    for (kernel, start) in kernels.flat_map(|kernel| (0..LINE).map(move |start| (kernel, start))) {
        let [mut to, mut expected] = [Lines([0; 3 * LINE]); 2];
        // SAFETY: each has a line's bytes from there, the destination is aligned, and the processor can do it.
        unsafe {
            kernel(from[start..].as_ptr(), to.0[LINE..].as_mut_ptr());
            portable::copy_line(from[start..].as_ptr(), expected.0[LINE..].as_mut_ptr());
        }
        end_copies_past_cache();
        assert_eq!(to, expected);
    }
}

#[test]
fn long_doubles_round_and_compare_as_in_software() {
    use portable::long_double as oracle;
    let mut random = fastrand::Rng::with_seed(1);
    let mut number = || {
        let near = LongDoubleFormat::from_i128(random.i128(..) >> random.u32(..128)).value.scalbn(random.i32(-70..70));
        let edges = [LongDoubleFormat::ZERO, LongDoubleFormat::SMALLEST, LongDoubleFormat::largest()];
        edges.get(random.usize(..20)).unwrap_or(&near).to_bits()
    };
    for (a, b) in (0..2000).map(|_| (number(), number())) {
        let results = [long_double::add(a, b), long_double::sub(a, b), long_double::mul(a, b)];
        assert_eq!(results, [oracle::add(a, b), oracle::sub(a, b), oracle::mul(a, b)], "{a:#x}, {b:#x}");
        assert_eq!(long_double::compare(a, b), oracle::compare(a, b), "{a:#x}, {b:#x}");
        assert_eq!(long_double::compare(a, LongDoubleFormat::NAN.to_bits()), None);
    }
}

#[test]
fn ticks_count_some_billions_a_second() {
    let (began, first) = (Instant::now(), ticks());
    let inner = Instant::now();
    std::thread::sleep(Duration::from_millis(20));
    let (least, counted, most) = (inner.elapsed(), ticks() - first, began.elapsed());
    assert!((least.as_nanos()..6 * most.as_nanos()).contains(&counted.into()), "{counted} in {least:?}");
}

#[test]
fn rounding_passes_to_another_thread() {
    unsafe extern "C" {
        safe fn fesetround(mode: libc::c_int) -> libc::c_int;
    }
    let third = || black_box(black_box(1.0f32) / black_box(3.0)).to_bits();
    let nearest = third();
    // FE_TOWARDZERO has all bits of its field set, and a value outside that field is refused.
    let toward_zero = move || {
        assert!([3 << 10, 3 << 22].into_iter().any(|mode| fesetround(mode) == 0));
        FloatModes::current()
    };
    let modes = std::thread::spawn(toward_zero).join().unwrap();
    let installed = move || {
        modes.install_without_traps();
        third()
    };
    assert_eq!(std::thread::spawn(installed).join().unwrap(), nearest - 1);
}

#[test]
fn the_page_and_the_third_level_are_those_that_the_kernel_reports() {
    // SAFETY: the call has no preconditions.
    assert_eq!(page_size() as u64, unsafe { libc::getauxval(libc::AT_PAGESZ) });
    if let (Some(reported), Some((bytes, _))) = (portable::cache_bytes(3), own_third_level()) {
        assert_eq!(bytes, reported);
    }
}
