//! Gives less code to the kernels that do little of a program's work.
//!
//! The first call of a program is mostly the driver's compiler, whose time goes with the size of the code. Later calls
//! are mostly a few kernels.

use rayon::prelude::*;
use xlava_buffers::{Action, Repeat, Schedule};
use xlava_hlo::Op;

use super::jobs::Jobs;
use crate::schedule::Thrift;

/// Starting from the kernel that does least, those that together stay within each share of the work get its thrift.
const SHARES: [(f64, Thrift); 2] = [(0.04, Thrift::Most), (0.35, Thrift::Some)];

/// A guess at the trips of a loop that depends on data.
const USUAL_TRIPS: f64 = 100.0;

pub(super) fn apply(jobs: &mut Jobs, schedule: &Schedule) {
    let mut work = vec![0.0; jobs.emitted.len()];
    add_work(jobs, schedule, 1.0, &mut work);
    let (module, target) = (jobs.module, jobs.target);
    jobs.emitted.par_iter_mut().zip(allot(&work)).for_each(|(emitted, thrift)| {
        let Some(plan) = thrift.map(|thrift| emitted.plan.with_thrift(thrift, target)) else { return };
        // Less unrolling is more iterations, which may pass the driver's loop budget.
        if plan != emitted.plan
            && let Ok(smaller) = emitted.job.emit_with(plan, module, target)
        {
            *emitted = smaller;
        }
    });
}

/// Adds to each job's `work` what it does in `runs` runs of `schedule`.
fn add_work(jobs: &Jobs, schedule: &Schedule, runs: f64, work: &mut [f64]) {
    for step in schedule.levels.iter().flatten() {
        match &step.action {
            Action::Compute { .. } if matches!(step.instruction.op, Op::Fusion(_)) => {
                let job = jobs.of(step.instruction);
                work[job] += runs * jobs.emitted[job].shader.work as f64;
            }
            Action::While { repeat: Repeat::Times(trips), body, .. } => {
                add_work(jobs, body, runs * *trips as f64, work)
            }
            Action::While { repeat: Repeat::While { condition, .. }, body, .. } => {
                add_work(jobs, condition, runs * USUAL_TRIPS, work);
                add_work(jobs, body, runs * USUAL_TRIPS, work);
            }
            Action::Conditional { branches, .. } => {
                branches.iter().for_each(|branch| add_work(jobs, branch, runs, work));
            }
            _ => {}
        }
    }
}

/// The thrift of each of the jobs that have this much work.
fn allot(work: &[f64]) -> Vec<Option<Thrift>> {
    let mut order = Vec::from_iter(0..work.len());
    order.sort_by(|&a, &b| work[a].total_cmp(&work[b]));
    let total: f64 = work.iter().sum();
    let (mut thrifts, mut so_far) = (vec![None; work.len()], 0.0);
    for job in order {
        so_far += work[job];
        thrifts[job] = SHARES.iter().find(|(share, _)| so_far <= share * total).map(|(_, thrift)| *thrift);
    }
    thrifts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thrift_goes_by_the_share_of_all_lighter_jobs_together() {
        let (most, some) = (Some(Thrift::Most), Some(Thrift::Some));
        assert_eq!(allot(&[70.0, 1.0, 24.0, 2.0, 3.0]), [None, most, some, most, some]);
        assert_eq!(allot(&[1.0; 4]), [some, None, None, None]);
        assert_eq!(allot(&[1.0]), [None]);
    }
}
