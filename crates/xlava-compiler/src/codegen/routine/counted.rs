//! Loops whose counters stay in range whatever the driver does.
//!
//! lavapipe goes through a loop's body once more after the last trip, with no lane active, and there it still makes the
//! loads whose addresses are uniform.

use xlava_kernel::{Bundle, Index, Kernel};

/// As [`Kernel::fold`].
pub(super) fn fold<'k, T: Bundle<'k>>(
    k: &'k Kernel,
    count: impl Into<Index>,
    start: T,
    body: impl FnOnce(Index, T) -> T,
) -> T {
    k.fold(count, start, |trip, state| body(k.index_value(&trip).to_index(0, trip.max()), state))
}

/// As [`Kernel::repeat`].
pub(super) fn repeat(k: &Kernel, count: impl Into<Index>, body: impl FnOnce(Index)) {
    fold(k, count, (), |trip, ()| body(trip));
}
