//! Emits each distinct job once, in parallel.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use xlava_buffers::{Action, Repeat, Schedule};
use xlava_hlo::{ComputationId, Instruction, Module, Op};
use xlava_kernel::Shader;
use xlava_program::Kernel;
use xlava_target::Target;

use crate::Error;
use crate::codegen::{Bytes, Emitted, Job};

/// The distinct jobs of a program.
pub(super) struct Jobs<'m> {
    pub module: &'m Module,
    pub target: &'m Target,
    pub emitted: Vec<Emitted<'m>>,
    /// For each computation, the first that equals it but for names and metadata.
    representatives: Vec<ComputationId>,
    by_op: FxHashMap<Op, usize>,
    by_bytes: FxHashMap<Bytes, Option<usize>>,
}

impl<'m> Jobs<'m> {
    /// Starts with the fusions of `schedule`.
    pub(super) fn new(module: &'m Module, schedule: &Schedule<'m>, target: &'m Target) -> Result<Self, Error> {
        let (representatives, mut all, mut by_op) = (representatives(module), Vec::new(), FxHashMap::default());
        collect_computations(schedule, &mut all);
        let mut jobs = Vec::new();
        for instruction in all {
            if let Op::Fusion(fusion) = &instruction.op {
                by_op.entry(canonical_op(&instruction.op, &representatives)).or_insert_with(|| {
                    jobs.push(Job::Fusion(instruction, fusion));
                    jobs.len() - 1
                });
            }
        }
        // Collected before the first error is looked for, so that which one is reported does not depend on timing.
        let emitted: Vec<_> = jobs.par_iter().map(|job| job.emit(module, target)).collect();
        let emitted = emitted.into_iter().collect::<Result<_, _>>()?;
        Ok(Jobs { module, target, emitted, representatives, by_op, by_bytes: FxHashMap::default() })
    }

    /// The number of the job that does a fusion of the schedule.
    pub(super) fn of(&self, fusion: &Instruction) -> usize {
        self.by_op[&canonical_op(&fusion.op, &self.representatives)]
    }

    /// The number of the job that does a copy or a fill, if the target can run one.
    pub(super) fn of_bytes(&mut self, bytes: Bytes) -> Option<usize> {
        *self.by_bytes.entry(bytes).or_insert_with(|| {
            self.emitted.push(Job::Bytes(bytes).emit(self.module, self.target).ok()?);
            Some(self.emitted.len() - 1)
        })
    }
}

pub(super) fn kernel(name: &str, shader: &Shader) -> Kernel {
    Kernel::new(name, &shader.spirv[..]).with_features(shader.features).with_subgroup_size(shader.subgroup_size)
}

fn collect_computations<'m>(schedule: &Schedule<'m>, found: &mut Vec<&'m Instruction>) {
    for step in schedule.levels.iter().flatten() {
        match &step.action {
            Action::Compute { .. } => found.push(step.instruction),
            Action::While { repeat: Repeat::While { condition, .. }, body, .. } => {
                [condition, body].into_iter().for_each(|nested| collect_computations(nested, found));
            }
            Action::While { body, .. } => collect_computations(body, found),
            Action::Conditional { branches, .. } => {
                branches.iter().for_each(|branch| collect_computations(branch, found))
            }
            _ => {}
        }
    }
}

fn representatives(module: &Module) -> Vec<ComputationId> {
    let (mut representatives, mut by_structure) = (Vec::from_iter(module.ids()), FxHashMap::default());
    for id in module.post_order() {
        let instructions = module[id].instructions().iter();
        let structure: Vec<_> =
            instructions.map(|it| (canonical_op(&it.op, &representatives), &it.shape, &it.operands)).collect();
        representatives[id.index()] = *by_structure.entry((structure, module[id].root())).or_insert(id);
    }
    representatives
}

fn canonical_op(op: &Op, representatives: &[ComputationId]) -> Op {
    let mut op = op.clone();
    op.map_called(|callee| representatives[callee.index()]);
    op
}
