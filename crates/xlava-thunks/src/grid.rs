//! Cuts the grid of a long dispatch into parts, so that no submission outlasts the driver's watchdog.
//!
//! A compiled kernel's workgroups never wait for each other, so they can run in any order with the same result.

use xlava_target::Tuning;

/// A box of workgroups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub(crate) first: [u32; 3],
    pub(crate) groups: [u32; 3],
    pub(crate) work: u64,
}

impl Part {
    pub(crate) fn whole(groups: [u32; 3], work: u64) -> Self {
        Self { first: [0; 3], groups, work }
    }

    /// Whether it holds the grid's first workgroup.
    pub(crate) fn is_first(&self) -> bool {
        self.first == [0; 3]
    }
}

fn count(groups: [u32; 3]) -> u128 {
    groups.into_iter().map(u128::from).product()
}

/// Parts of about one size that cover a grid once, each within a submission's work if the tuning allows parts so small.
pub(crate) fn split(groups: [u32; 3], work: u64, tuning: &Tuning) -> Vec<Part> {
    let is_long = work > tuning.work_per_submission && count(groups) > 0;
    let Some(smallest) = tuning.smallest_part.filter(|_| is_long) else { return vec![Part::whole(groups, work)] };
    let affordable = count(groups) * u128::from(tuning.work_per_submission) / u128::from(work);

    // A part takes whole rows before it takes more than one, and likewise layers.
    let mut room = affordable.max(smallest.into());
    let size = groups.map(|extent| {
        let most = room.clamp(1, extent.into()) as u32;
        room /= u128::from(extent);
        extent.div_ceil(extent.div_ceil(most))
    });

    let starts = |axis: usize| (0..groups[axis]).step_by(size[axis] as usize);
    let mut parts = Vec::new();
    for z in starts(2) {
        for y in starts(1) {
            for x in starts(0) {
                let first = [x, y, z];
                let own = [0, 1, 2].map(|axis| size[axis].min(groups[axis] - first[axis]));
                let share = u128::from(work).saturating_mul(count(own)) / count(groups);
                parts.push(Part { first, groups: own, work: share as u64 });
            }
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use xlava_target::Target;

    use super::*;

    #[test]
    fn parts_cover_the_grid_once_and_stay_within_the_budget() {
        const GROUPS: [u32; 3] = [7, 5, 3];
        const WORK_EACH: u64 = 10;
        let mut tuning = Target::named("amd").unwrap().tuning;
        tuning.smallest_part = Some(1);
        for budget in (WORK_EACH..1100).step_by(7) {
            tuning.work_per_submission = budget;
            let mut visits = [[[0; 7]; 5]; 3];
            for Part { first, groups, work } in split(GROUPS, 105 * WORK_EACH, &tuning) {
                assert!(work <= budget && u128::from(work) == count(groups) * u128::from(WORK_EACH));
                let range = |axis: usize| first[axis] as usize..(first[axis] + groups[axis]) as usize;
                let rows = visits[range(2)].iter_mut().flat_map(|layer| &mut layer[range(1)]);
                rows.flat_map(|row| &mut row[range(0)]).for_each(|visits| *visits += 1);
            }
            assert_eq!(visits, [[[1; 7]; 5]; 3], "with a budget of {budget}");
        }
    }

    #[test]
    fn parts_are_large_enough_to_fill_a_gpu_and_software_drivers_need_none() {
        let parts = |target| split([4096, 1, 1], u64::MAX, &Target::named(target).unwrap().tuning).len();
        assert_eq!(["amd", "mobile", "lavapipe"].map(parts), [64, 256, 1]);
    }
}
