//! Cache lines in the widest vector registers that this CPU has, chosen at run time.

pub const LINE_WORDS: usize = 16;
/// Results record it, so that a comparison with older figures says that the CPU executor was tuned in between.
pub const LOOPS_REVISION: u32 = 3;

/// Sixteen 32-bit words in registers.
///
/// # Safety
/// Every method needs the instruction set of its type, which `Isa::run` provides. Pointers must be valid for a whole
/// line, and `stream` needs one that is aligned to a line.
pub trait CacheLine: Copy {
    unsafe fn splat(word: u32) -> Self;
    unsafe fn load(from: *const u32) -> Self;
    unsafe fn store(self, to: *mut u32);
    /// A store that bypasses the caches, where the CPU has one.
    unsafe fn stream(self, to: *mut u32);
    unsafe fn add_floats(self, other: Self) -> Self;
    unsafe fn add_words(self, other: Self) -> Self;
    unsafe fn multiply_words(self, other: Self) -> Self;
    unsafe fn shift_right(self, bits: i32) -> Self;
    unsafe fn xor(self, other: Self) -> Self;
    unsafe fn or(self, other: Self) -> Self;
    /// Takes the words for signed integers.
    unsafe fn to_floats(self) -> Self;
}

/// A loop that is compiled once for each instruction set. `run` must be `#[inline(always)]` to gain from it.
pub trait Loop {
    type Output;
    fn run<L: CacheLine>(self) -> Self::Output;
}

/// An instruction set that this CPU has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Isa(Width);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Width {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    Portable,
}

impl Isa {
    /// Widest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let widths = [
            #[cfg(target_arch = "x86_64")]
            (Width::Avx512, is_x86_feature_detected!("avx512f")),
            #[cfg(target_arch = "x86_64")]
            (Width::Avx2, is_x86_feature_detected!("avx2")),
            (Width::Portable, true),
        ];
        widths.into_iter().filter(|(_, is_present)| *is_present).map(|(width, _)| Self(width))
    }

    pub fn widest() -> Self {
        Self::available().next().unwrap_or(Self(Width::Portable))
    }

    pub fn name(self) -> String {
        format!("{:?}", self.0).to_lowercase()
    }

    pub fn run<T: Loop>(self, work: T) -> T::Output {
        match self.0 {
            // SAFETY: an `Isa` is made only for what the CPU has.
            #[cfg(target_arch = "x86_64")]
            Width::Avx512 => unsafe { x86::with_avx512(work) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Width::Avx2 => unsafe { x86::with_avx2(work) },
            Width::Portable => work.run::<[u32; LINE_WORDS]>(),
        }
    }
}

/// The CPUs for which the loops are tuned apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub enum CpuFamily {
    Zen3OrEarlier,
    Zen4,
    Zen5OrLater,
    /// With Cascade Lake and Cooper Lake, which have the same cores.
    Skylake,
    Other,
}

impl CpuFamily {
    pub fn own() -> Self {
        // Only AMD has SSE4a, and its first CPU with AVX-512 was Zen 4; Zen 5 added VP2INTERSECT. Intel added VBMI
        // after Skylake's cores.
        #[cfg(target_arch = "x86_64")]
        match (is_x86_feature_detected!("avx512bw"), is_x86_feature_detected!("sse4a")) {
            (true, true) if is_x86_feature_detected!("avx512vp2intersect") => return Self::Zen5OrLater,
            (true, true) => return Self::Zen4,
            (false, true) => return Self::Zen3OrEarlier,
            (true, false) if !is_x86_feature_detected!("avx512vbmi") => return Self::Skylake,
            _ => {}
        }
        Self::Other
    }
}

/// With the CPU's string instruction, where it has one.
pub fn fill_string(to: &mut [u32], word: u32) {
    // SAFETY: it writes exactly the slice, upwards, since Rust keeps the direction flag clear.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        let (start, count) = (to.as_mut_ptr(), to.len());
        std::arch::asm!("rep stosd", inout("rdi") start => _, inout("rcx") count => _, in("eax") word, options(nostack));
    }
    #[cfg(not(target_arch = "x86_64"))]
    to.fill(word);
}

/// As `fill_string`. The slices are equally long.
pub fn copy_string(from: &[u32], to: &mut [u32]) {
    assert_eq!(from.len(), to.len());
    // SAFETY: as in `fill_string`, and it reads exactly the other slice.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        let (from, start, count) = (from.as_ptr(), to.as_mut_ptr(), to.len());
        std::arch::asm!("rep movsd", inout("rsi") from => _, inout("rdi") start => _, inout("rcx") count => _, options(nostack));
    }
    #[cfg(not(target_arch = "x86_64"))]
    to.copy_from_slice(from);
}

/// Makes a test of `$check` for each instruction set. Those that the host lacks are ignored.
#[cfg(test)]
macro_rules! test_with_each_isa {
    ($check:ident) => {
        mod $check {
            fn check(name: &str) {
                let isa = crate::sys::simd::Isa::available().find(|isa| isa.name() == name);
                super::$check(isa.expect("this CPU lacks that instruction set"));
            }

            #[test]
            fn portable() {
                check("portable");
            }

            #[test]
            #[cfg_attr(not(host_has = "avx2"), ignore = "needs AVX2")]
            fn avx2() {
                check("avx2");
            }

            #[test]
            #[cfg_attr(not(host_has = "avx512"), ignore = "needs AVX-512")]
            fn avx512() {
                check("avx512");
            }
        }
    };
}
#[cfg(test)]
pub(crate) use test_with_each_isa;

/// Waits until streamed stores are visible to others.
#[inline(always)]
pub fn drain_stores() {
    // SAFETY: every x86-64 CPU has SSE.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
}

#[inline(always)]
pub fn prefetch(_address: *const u32) {
    // SAFETY: a prefetch is a hint, which never faults.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

/// As `prefetch`, but only as far as the second-level cache, which can wait for more lines at once.
#[inline(always)]
pub fn prefetch_to_l2(_address: *const u32) {
    // SAFETY: as in `prefetch`.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}

/// Implements `CacheLine` from one expression for each method.
macro_rules! line {
    ($type:ty; $($name:ident($($parameters:tt)*) $(-> $output:ty)? = $body:expr;)*) => {
        impl CacheLine for $type {$(
            #[inline(always)]
            #[allow(unused_unsafe)]
            unsafe fn $name($($parameters)*) $(-> $output)? {
                // SAFETY: the trait's contract covers the instruction set and the pointers.
                unsafe { $body }
            }
        )*}
    };
}

line! { [u32; LINE_WORDS];
    splat(word: u32) -> Self = [word; LINE_WORDS];
    load(from: *const u32) -> Self = from.cast::<Self>().read();
    store(self, to: *mut u32) = to.cast::<Self>().write(self);
    stream(self, to: *mut u32) = self.store(to);
    add_floats(self, other: Self) -> Self = std::array::from_fn(|at| (f32::from_bits(self[at]) + f32::from_bits(other[at])).to_bits());
    add_words(self, other: Self) -> Self = std::array::from_fn(|at| self[at].wrapping_add(other[at]));
    multiply_words(self, other: Self) -> Self = std::array::from_fn(|at| self[at].wrapping_mul(other[at]));
    shift_right(self, bits: i32) -> Self = self.map(|word| word >> bits);
    xor(self, other: Self) -> Self = std::array::from_fn(|at| self[at] ^ other[at]);
    or(self, other: Self) -> Self = std::array::from_fn(|at| self[at] | other[at]);
    to_floats(self) -> Self = self.map(|word| (word as i32 as f32).to_bits());
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{CacheLine, Loop};

    #[target_feature(enable = "avx512f")]
    pub fn with_avx512<T: Loop>(work: T) -> T::Output {
        work.run::<__m512i>()
    }

    #[target_feature(enable = "avx2")]
    pub fn with_avx2<T: Loop>(work: T) -> T::Output {
        work.run::<(__m256i, __m256i)>()
    }

    line! { __m512i;
        splat(word: u32) -> Self = _mm512_set1_epi32(word as i32);
        load(from: *const u32) -> Self = _mm512_loadu_si512(from.cast());
        store(self, to: *mut u32) = _mm512_storeu_si512(to.cast(), self);
        stream(self, to: *mut u32) = _mm512_stream_si512(to.cast(), self);
        add_floats(self, other: Self) -> Self =
            _mm512_castps_si512(_mm512_add_ps(_mm512_castsi512_ps(self), _mm512_castsi512_ps(other)));
        add_words(self, other: Self) -> Self = _mm512_add_epi32(self, other);
        multiply_words(self, other: Self) -> Self = _mm512_mullo_epi32(self, other);
        shift_right(self, bits: i32) -> Self = _mm512_srl_epi32(self, _mm_cvtsi32_si128(bits));
        xor(self, other: Self) -> Self = _mm512_xor_si512(self, other);
        or(self, other: Self) -> Self = _mm512_or_si512(self, other);
        to_floats(self) -> Self = _mm512_castps_si512(_mm512_cvtepi32_ps(self));
    }

    /// Applies an expression to both halves of each line that it names.
    macro_rules! halves {
        ($($half:ident = $line:expr),+ => $body:expr) => {
            ({ $(let $half = $line.0;)+ $body }, { $(let $half = $line.1;)+ $body })
        };
    }

    line! { (__m256i, __m256i);
        splat(word: u32) -> Self = (_mm256_set1_epi32(word as i32), _mm256_set1_epi32(word as i32));
        load(from: *const u32) -> Self = (_mm256_loadu_si256(from.cast()), _mm256_loadu_si256(from.add(8).cast()));
        store(self, to: *mut u32) = { _mm256_storeu_si256(to.cast(), self.0); _mm256_storeu_si256(to.add(8).cast(), self.1) };
        stream(self, to: *mut u32) = { _mm256_stream_si256(to.cast(), self.0); _mm256_stream_si256(to.add(8).cast(), self.1) };
        add_floats(self, other: Self) -> Self =
            halves!(a = self, b = other => _mm256_castps_si256(_mm256_add_ps(_mm256_castsi256_ps(a), _mm256_castsi256_ps(b))));
        add_words(self, other: Self) -> Self = halves!(a = self, b = other => _mm256_add_epi32(a, b));
        multiply_words(self, other: Self) -> Self = halves!(a = self, b = other => _mm256_mullo_epi32(a, b));
        shift_right(self, bits: i32) -> Self = halves!(a = self => _mm256_srl_epi32(a, _mm_cvtsi32_si128(bits)));
        xor(self, other: Self) -> Self = halves!(a = self, b = other => _mm256_xor_si256(a, b));
        or(self, other: Self) -> Self = halves!(a = self, b = other => _mm256_or_si256(a, b));
        to_floats(self) -> Self = halves!(a = self => _mm256_castps_si256(_mm256_cvtepi32_ps(a)));
    }
}
