//! Turns each fusion into one kernel, as its [`KernelPlan`] says.
//!
//! [`elemental`] can compute any element of a fusion on its own, so a loop is right for every fusion. The other
//! emitters each compute one dominant operation together, and leave what comes before and after it to `elemental`.

mod accumulate;
mod attention;
mod elemental;
mod elementwise;
mod fft;
mod gemm;
mod gemv;
pub(crate) mod iterate;
mod lanes;
mod loops;
pub(crate) mod merged;
mod reduce;
pub(crate) mod routine;
mod scan;
mod scatter;
mod sort;
mod summation;
mod top_k;
mod transpose;
mod walk;

use std::borrow::Cow;

use xlava_hlo::{Computation, Fusion, FusionKind, Instruction, Module, Op};
use xlava_kernel::{Kernel, Shader};
use xlava_shape::{ElementType, Literal, Shape};
use xlava_target::Target;

use self::elemental::Elemental;
use crate::Error;
use crate::schedule::{KernelPlan, Problem};

/// What one kernel, or one part of a kernel, does.
#[derive(Clone, Copy)]
pub(crate) enum Job<'m> {
    /// Its code depends on the fusion's op and on what that calls, but on no name.
    Fusion(&'m Instruction, &'m Fusion),
    Bytes(Bytes),
}

/// A copy or a fill. On its own, the runtime does it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Bytes {
    pub words: usize,
    /// The value of every word, if they are not copied.
    pub pattern: Option<u32>,
}

/// A job, and the kernel that does nothing else.
pub(crate) struct Emitted<'m> {
    pub job: Job<'m>,
    pub plan: KernelPlan,
    pub shader: Shader,
}

impl<'m> Job<'m> {
    fn body(self, module: &Module) -> Cow<'_, Computation> {
        match self {
            Job::Fusion(_, fusion) => Cow::Borrowed(&module[fusion.computation]),
            Job::Bytes(bytes) => Cow::Owned(bytes.computation()),
        }
    }

    /// The kernel with the default plan.
    pub(crate) fn emit(self, module: &Module, target: &Target) -> Result<Emitted<'m>, Error> {
        let body = self.body(module);
        let problem = match self {
            Job::Fusion(_, fusion) => Problem::new(module, fusion, target),
            Job::Bytes(_) => Problem { module, body: &body, kind: FusionKind::Loop, updates_in_place: false, target },
        };
        self.emit_with(KernelPlan::default(problem), module, target)
    }

    pub(crate) fn emit_with(self, plan: KernelPlan, module: &Module, target: &Target) -> Result<Emitted<'m>, Error> {
        let k = Kernel::new(target);
        self.build(&k, module, &plan);
        let shader = k.finish().map_err(|reason| match self {
            Job::Fusion(instruction, fusion) => {
                let body = module[fusion.computation].instructions().iter();
                Error::unsupported(body.rev().find(|it| it.name == instruction.name).unwrap_or(instruction), reason)
            }
            Job::Bytes(_) => Error::Internal(reason.to_string()),
        })?;
        Ok(Emitted { job: self, plan, shader })
    }

    pub(crate) fn build(self, k: &Kernel, module: &Module, plan: &KernelPlan) {
        let body = self.body(module);
        let elemental = Elemental::new(k, module, &body);
        match plan {
            KernelPlan::Loop(plan) => loops::emit(&elemental, plan),
            KernelPlan::Reduce(plan) => reduce::emit(&elemental, plan),
            KernelPlan::Transpose(plan) => transpose::emit(&elemental, plan),
            KernelPlan::Gemm(plan) => gemm::emit(&elemental, plan),
            KernelPlan::Gemv(plan) => gemv::emit(&elemental, plan),
            KernelPlan::Attention(plan) => attention::emit(&elemental, plan),
            KernelPlan::Routine(plan) => routine::emit(k, plan),
            KernelPlan::Fft(plan) => fft::emit(&elemental, plan),
            KernelPlan::Select(plan) => k.compactly(|| top_k::emit(&elemental, plan)),
            KernelPlan::Iterate(plan) => iterate::emit(&elemental, plan),
            KernelPlan::Scatter(plan) => scatter::emit(&elemental, plan),
            KernelPlan::Sort(plan) => sort::emit(&elemental, plan),
            KernelPlan::Scan(plan) => scan::emit(&elemental, plan),
        }
    }
}

impl Bytes {
    fn computation(self) -> Computation {
        let (mut body, shape) = (Computation::new("bytes"), Shape::array(ElementType::U32, [self.words]));
        let root = match self.pattern.map(Literal::scalar) {
            None => Instruction::new(Op::Parameter(0), [], shape),
            Some(word) => {
                let word = body.push(Instruction::new(Op::Constant(word), [], Shape::array(ElementType::U32, [])));
                Instruction::new(Op::Broadcast { dimensions: Vec::new() }, [word], shape)
            }
        };
        body.push(root);
        body
    }
}
