//! Kernels as text, for people.

use xlava_kernel::Kernel;

use super::jobs::Jobs;
use super::merge::Recipe;
use crate::codegen::merged::Form;

/// How one of a program's kernels was made. The form of the text may change from one release to the next.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelListing {
    /// Its schedule, on one line. A kernel that does several fusions has a further line for each.
    pub plan: String,
    /// Its code, before that becomes SPIR-V.
    pub code: String,
}

impl KernelListing {
    pub(super) fn new(recipe: &Recipe, jobs: &Jobs) -> Self {
        let k = Kernel::new(jobs.target);
        let plan = match recipe {
            Recipe::Alone(job) => {
                let emitted = &jobs.emitted[*job];
                emitted.job.build(&k, jobs.module, &emitted.plan);
                emitted.plan.to_string()
            }
            Recipe::Merged(merged) => {
                merged.build(&k, &jobs.emitted, jobs.module);
                let (name, parts) = match &merged.form {
                    Form::Horizontal(batches) => ("horizontal", Vec::from_iter(batches.iter().map(|batch| batch.job))),
                    Form::Persistent(routine) => {
                        let calls = routine.blocks.iter().flat_map(|block| &block.levels).flatten();
                        ("persistent", calls.map(|call| call.job).collect())
                    }
                };
                let parts = parts.into_iter().map(|job| format!("\n  {}", jobs.emitted[job].plan));
                format!("{name} threads={}{}", merged.threads, String::from_iter(parts))
            }
        };
        KernelListing { plan, code: k.listing() }
    }
}
