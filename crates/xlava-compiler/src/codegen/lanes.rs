//! Combines values across the invocations of a workgroup.

use xlava_kernel::{Bundle, Index, Kernel};

use crate::schedule::LARGEST_RADIX;

/// `lanes` invocations that stand `spacing` apart in a workgroup of `threads`. All three are powers of two.
#[derive(Clone, Copy)]
pub(super) struct Team {
    pub lanes: usize,
    pub spacing: usize,
    pub threads: usize,
}

impl Team {
    /// The combination of all the team's `values`, in every lane. The whole workgroup must take part.
    ///
    /// Each round joins neighbouring spans of lanes: by shuffles within a subgroup, and then through shared memory.
    /// Unless it `commutes`, `combine` gets the earlier lanes' values first. A caller in a loop must have a barrier
    /// between one call and the next.
    pub(super) fn all_reduce<'k, T: Bundle<'k>>(
        self,
        k: &'k Kernel,
        thread: &Index,
        mut values: T,
        commutes: bool,
        combine: impl Fn(T, T) -> T,
    ) -> T {
        let mut span = 1;
        while span < self.lanes {
            let distance = span * self.spacing;
            if distance < k.subgroup_size() {
                let other = k.shuffle_xor(&values, distance);
                let is_first = if commutes { k.boolean(true) } else { k.same(thread / distance % 2, 0) };
                values = combine(is_first.select(values.clone(), other.clone()), is_first.select(other, values));
                span *= 2;
                continue;
            }
            let radix = (self.lanes / span).min(LARGEST_RADIX);
            let arrays = Vec::from_iter(values.values().iter().map(|value| k.shared(value.ty(), self.threads)));
            for (array, value) in arrays.iter().zip(values.values()) {
                array.store(thread, value);
            }
            k.barrier();
            let first = thread / (distance * radix) * (distance * radix) + thread % distance;
            let load = |place: usize| values.with_values(arrays.iter().map(|it| it.load(&(&first + place * distance))));
            values = (1..radix).map(load).fold(load(0), &combine);
            span *= radix;
        }
        values
    }
}
