//! The ways in which one program may come to run on a device.

use xlava_compiler::{Options, compile_choosing, compile_listing};

use super::cases::Coverage;
use crate::{Module, Program, Result, Target};

/// The name of the schedule that the compiler chooses by itself.
pub(super) const DEFAULT: &str = "default schedule";

/// One compilation of a program.
pub(super) struct Variant {
    /// How it came about.
    pub schedule: String,
    /// The plans of the kernels under test.
    pub plans: Vec<String>,
    pub program: Result<Program>,
}

/// Every variant that `coverage` asks for, less those whose kernels repeat an earlier one's.
pub(super) fn of(module: &Module, coverage: Coverage, target: &Target, options: &Options) -> Vec<Variant> {
    let default = Variant::chosen_by_compiler(DEFAULT, module, target, options);
    let uses_matrices = default.program.as_ref().is_ok_and(|it| it.features().matrices.iter().next().is_some());
    let mut variants = vec![default];
    if uses_matrices {
        let mut plain = target.clone();
        plain.tuning.uses_matrices = false;
        variants.push(Variant::chosen_by_compiler("without matrices", module, &plain, options));
    }
    if coverage >= Coverage::Portable {
        variants.push(Variant::chosen_by_compiler("portable target", module, &portable_for(target), options));
    }
    if coverage >= Coverage::EveryPlan {
        variants.extend((0..).map_while(|position| Variant::tuned(position, module, target, options)));
    }

    let mut distinct: Vec<Variant> = Vec::new();
    for variant in variants {
        if !distinct.iter().any(|earlier| earlier.has_kernels_of(&variant)) {
            distinct.push(variant);
        }
    }
    distinct
}

/// The `portable` target, but with 64-bit addresses for a driver that is known to crash without them.
fn portable_for(device: &Target) -> Target {
    let mut portable = Target::named("portable").expect("the portable target has this name");
    if device.quirks.crashes_on_joins {
        portable.features.int64 = true;
        portable.quirks = device.quirks;
    }
    portable
}

impl Variant {
    fn chosen_by_compiler(schedule: &str, module: &Module, target: &Target, options: &Options) -> Self {
        let mut plans = Vec::new();
        let program = compile_listing(module, target, options).map(|(program, listings)| {
            let lines = listings.iter().flat_map(|listing| listing.plan.lines());
            plans.extend(lines.map(|line| line.trim().to_owned()));
            program
        });
        Self::new(schedule.to_owned(), plans, program.map_err(Into::into))
    }

    /// Gives each fusion its candidate at `position`. `None` if no fusion has that many.
    fn tuned(position: usize, module: &Module, target: &Target, options: &Options) -> Option<Self> {
        // Fusions as small as these are otherwise not worth tuning.
        let mut target = target.clone();
        target.tuning.dispatch_cost = 0;

        let mut plans = Vec::new();
        let program = compile_choosing(module, &target, options, |candidates| {
            let Some(plan) = candidates.plans.get(position) else { return 0 };
            plans.push(plan.clone());
            position
        });
        (!plans.is_empty()).then(|| Self::new(format!("candidate {position}"), plans, program.map_err(Into::into)))
    }

    fn new(schedule: String, mut plans: Vec<String>, program: Result<Program>) -> Self {
        plans.sort();
        plans.dedup();
        Self { schedule, plans, program }
    }

    fn has_kernels_of(&self, other: &Self) -> bool {
        let (Ok(own), Ok(other)) = (&self.program, &other.program) else { return false };
        own.kernels == other.kernels
    }
}
