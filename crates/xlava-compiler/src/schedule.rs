//! How each kernel is laid out on a device, as plain data.
//!
//! This folder alone reads a target's `Tuning`. Code generation does what a [`KernelPlan`] says, so any plan can be run
//! and tested on any driver. The passes that shape a module for a target ask [`split`] and [`CostModel`].

pub(crate) mod attention;
mod cost_model;
pub(crate) mod fft;
pub(crate) mod gemm;
pub(crate) mod gemv;
pub(crate) mod iterate;
pub(crate) mod loops;
pub(crate) mod packing;
pub(crate) mod reduce;
pub(crate) mod routine;
pub(crate) mod scan;
pub(crate) mod scatter;
pub(crate) mod sort;
pub(crate) mod split;
mod threads;
pub(crate) mod tiling;
pub(crate) mod top_k;
pub(crate) mod transpose;

use std::fmt;

use xlava_hlo::{Computation, Fusion, FusionKind, Module, Op};
use xlava_target::{Schedules, Target};

use self::attention::AttentionPlan;
pub(crate) use self::cost_model::CostModel;
use self::fft::FftPlan;
use self::gemm::GemmPlan;
use self::gemv::GemvPlan;
use self::iterate::IteratePlan;
use self::loops::{Extent, LoopPlan};
use self::reduce::ReducePlan;
use self::routine::RoutinePlan;
use self::scan::ScanPlan;
use self::scatter::ScatterPlan;
use self::sort::SortPlan;
pub(crate) use self::threads::{Distribution, LARGEST_RADIX, SERIAL_UNROLL, UNROLLED_OPERATIONS, VECTOR, run_length};
use self::top_k::SelectPlan;
use self::transpose::TransposePlan;
use crate::analysis::{Attention, FftPass, Gemm, Intrinsic, IntrinsicKind, Routine};

/// A fusion, and the device to plan it for.
#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    pub module: &'a Module,
    pub body: &'a Computation,
    /// What leads the fusion, as the fusion pass recorded it.
    pub kind: FusionKind,
    pub updates_in_place: bool,
    pub target: &'a Target,
}

impl<'a> Problem<'a> {
    pub(crate) fn new(module: &'a Module, fusion: &Fusion, target: &'a Target) -> Self {
        let updates_in_place = !fusion.output_to_operand_aliasing.is_empty();
        Problem { module, body: &module[fusion.computation], kind: fusion.kind, updates_in_place, target }
    }
}

/// Which emitter makes a fusion's kernel, and every choice that the emitter has.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum KernelPlan {
    Loop(LoopPlan),
    Reduce(ReducePlan),
    Transpose(TransposePlan),
    Gemm(GemmPlan),
    Gemv(GemvPlan),
    Attention(AttentionPlan),
    Routine(RoutinePlan),
    Fft(FftPlan),
    Select(SelectPlan),
    Iterate(IteratePlan),
    Scatter(ScatterPlan),
    Sort(SortPlan),
    Scan(ScanPlan),
}

/// How far to give up a kernel's speed for less code, which the driver compiles sooner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Thrift {
    /// Loops are unrolled half as far, which costs about a fifth of the speed.
    Some,
    /// Next to nothing is unrolled, which may cost half.
    Most,
}

/// What one workgroup takes of a device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Resources {
    pub threads: usize,
    /// At most.
    pub shared_bytes: usize,
}

impl Resources {
    fn fit(self, target: &Target) -> bool {
        self.threads <= target.limits.workgroup_size as usize
            && self.shared_bytes <= target.limits.shared_memory_bytes as usize
    }
}

impl KernelPlan {
    /// The plan that a fusion gets unless it is tuned.
    pub(crate) fn default(problem: Problem) -> KernelPlan {
        let root = &problem.body[problem.body.root()];
        if let Some(intrinsic) = Intrinsic::of(&root.op) {
            return match intrinsic.kind {
                IntrinsicKind::Scan | IntrinsicKind::ReverseScan => Self::Scan(ScanPlan::new(problem, intrinsic)),
                IntrinsicKind::Select => Self::Select(SelectPlan::new(problem, intrinsic)),
                IntrinsicKind::Iterate => Self::Iterate(IteratePlan::new(problem, intrinsic)),
                IntrinsicKind::SortBlocks | IntrinsicKind::MergeBlocks | IntrinsicKind::CountingSort => {
                    Self::Sort(SortPlan::new(problem, intrinsic))
                }
            };
        }
        if let Some(routine) = Routine::of(&root.op) {
            return Self::Routine(RoutinePlan::new(routine, problem.target));
        }
        if problem.kind == FusionKind::Custom
            && let Some((_, attention)) = Attention::find(problem.body)
        {
            return Self::Attention(AttentionPlan::new(problem, &attention));
        }
        if let Some((hero, pass)) = FftPass::find(problem.body) {
            return Self::Fft(FftPlan::new(problem, hero, &pass));
        }
        match &root.op {
            Op::Scatter { dims, .. } => return Self::Scatter(ScatterPlan::new(problem, dims)),
            Op::DynamicUpdateSlice if problem.updates_in_place => {
                return Self::Loop(LoopPlan::new(problem, Extent::Update));
            }
            _ => {}
        }
        if problem.kind != FusionKind::Loop
            && let Some(gemm) = Gemm::find(problem.body)
        {
            if let Some(plan) = GemvPlan::new(&gemm, problem.target) {
                return Self::Gemv(plan);
            }
            if problem.kind == FusionKind::Output {
                return Self::Gemm(GemmPlan::new(&gemm, problem.target));
            }
        }
        if problem.kind != FusionKind::Loop
            && let Some(plan) = ReducePlan::new(problem)
        {
            return Self::Reduce(plan);
        }
        // A loop can compute any fusion.
        match TransposePlan::new(problem) {
            Some(plan) => Self::Transpose(plan),
            None => Self::Loop(LoopPlan::new(problem, Extent::Whole)),
        }
    }

    /// The distinct plans that are worth timing, with the default first.
    pub(crate) fn candidates(problem: Problem) -> Vec<KernelPlan> {
        let default = Self::default(problem);
        let gemm = || Gemm::find(problem.body).expect("the default plan found it");
        let gemm_plans = || GemmPlan::alternatives(&gemm(), problem.target).into_iter().map(Self::Gemm);
        let others: Vec<_> = match &default {
            Self::Loop(plan) => plan.alternatives(problem).into_iter().map(Self::Loop).collect(),
            Self::Reduce(plan) => plan.alternatives(problem).into_iter().map(Self::Reduce).collect(),
            // Its panels are as wide as just this plan allows.
            Self::Routine(_) => Vec::new(),
            Self::Gemm(_) => gemm_plans().collect(),
            Self::Gemv(_) => {
                let own = GemvPlan::alternatives(&gemm(), problem.target).into_iter().map(Self::Gemv);
                own.chain(gemm_plans().filter(|_| problem.kind == FusionKind::Output)).collect()
            }
            Self::Attention(_) => {
                let (_, attention) = Attention::find(problem.body).expect("the default plan found it");
                AttentionPlan::alternatives(problem, &attention).into_iter().map(Self::Attention).collect()
            }
            Self::Fft(_) | Self::Select(_) | Self::Iterate(_) => Vec::new(),
            // Sorts and scans were cut into steps for just these plans.
            Self::Transpose(_) | Self::Scatter(_) | Self::Sort(_) | Self::Scan(_) => Vec::new(),
        };
        let mut candidates = vec![default];
        for plan in others {
            if plan.resources().fit(problem.target) && !candidates.contains(&plan) {
                candidates.push(plan);
            }
        }
        candidates
    }

    /// The same plan with less code. A GPU's stays as it is: its small kernels wait on latency, which unrolling hides.
    pub(crate) fn with_thrift(&self, thrift: Thrift, target: &Target) -> KernelPlan {
        match self {
            _ if on_gpu(target) => self.clone(),
            Self::Loop(plan) => Self::Loop(plan.with_thrift(thrift)),
            Self::Reduce(plan) => Self::Reduce(plan.with_thrift(thrift)),
            Self::Transpose(plan) => Self::Transpose(plan.with_thrift(thrift)),
            Self::Gemm(plan) => Self::Gemm(plan.with_thrift(thrift)),
            Self::Attention(plan) => Self::Attention(plan.with_thrift(thrift)),
            _ => self.clone(),
        }
    }

    pub(crate) fn resources(&self) -> Resources {
        match self {
            Self::Loop(plan) => plan.resources(),
            Self::Reduce(plan) => plan.resources(),
            Self::Transpose(plan) => plan.resources(),
            Self::Gemm(plan) => plan.resources(),
            Self::Gemv(plan) => plan.resources(),
            Self::Attention(plan) => plan.resources(),
            Self::Routine(plan) => plan.resources(),
            Self::Fft(plan) => plan.resources(),
            Self::Select(plan) => plan.resources(),
            Self::Iterate(plan) => plan.distribution.resources(),
            Self::Scatter(plan) => plan.resources(),
            Self::Sort(plan) => plan.resources(),
            Self::Scan(plan) => plan.resources(),
        }
    }
}

impl fmt::Display for KernelPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loop(plan) => plan.fmt(f),
            Self::Reduce(plan) => plan.fmt(f),
            Self::Transpose(plan) => plan.fmt(f),
            Self::Gemm(plan) => plan.fmt(f),
            Self::Gemv(plan) => plan.fmt(f),
            Self::Attention(plan) => plan.fmt(f),
            Self::Routine(plan) => plan.fmt(f),
            Self::Fft(plan) => plan.fmt(f),
            Self::Select(plan) => plan.fmt(f),
            Self::Iterate(plan) => plan.fmt(f),
            Self::Scatter(plan) => plan.fmt(f),
            Self::Sort(plan) => plan.fmt(f),
            Self::Scan(plan) => plan.fmt(f),
        }?;
        write!(f, " threads={}", self.resources().threads)
    }
}

fn on_gpu(target: &Target) -> bool {
    target.tuning.schedules == Schedules::Gpu
}

/// The invocations that it takes to keep the device busy.
fn parallelism(target: &Target) -> usize {
    target.tuning.parallelism as usize
}

/// The greatest power of two that is no more than `n`, and at least one.
pub(crate) fn floor_power_of_two(n: usize) -> usize {
    1 << n.max(1).ilog2()
}
