//! SPIR-V output.

mod arithmetic;
mod declarations;
mod matrices;
mod statements;

use rspirv::binary::Assemble;
use rspirv::dr::Builder;
use rspirv::spirv::{AddressingModel, Capability, ExecutionMode, ExecutionModel, FunctionControl, MemoryModel, Word};
use rustc_hash::FxHashMap;
use xlava_target::{Features, MatrixUnits, Target};

use self::declarations::Declared;
use crate::ir::{BlockId, Function};
use crate::verify::verify;
use crate::{Error, Kernel, Type, liveness};

/// A finished kernel, and how to dispatch it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Shader {
    /// A SPIR-V 1.5 module with the entry point `main`.
    pub spirv: Vec<u32>,
    /// The workgroups along each axis.
    pub workgroups: [u32; 3],
    /// The optional features that it uses.
    pub features: Features,
    /// The subgroup size that it relies on.
    pub subgroup_size: Option<u32>,
    /// About how many operations a dispatch runs, at most.
    pub work: u64,
    /// The invocations in a workgroup.
    pub threads: usize,
    /// Whether they pass values through shared memory, or through their arguments.
    pub cooperates: bool,
    /// The bytes of shared memory.
    pub shared_bytes: u64,
    /// The most loop iterations that one invocation runs.
    pub iterations: u64,
}

struct Writer<'a> {
    builder: Builder,
    function: &'a Function,
    target: &'a Target,
    live: Vec<bool>,
    /// The forms of the kernel's cooperative matrices.
    matrices: MatrixUnits,
    /// The result id of each node that has been written.
    ids: Vec<Word>,
    declared: FxHashMap<Declared, Word>,
    interface: Vec<Word>,
    capabilities: Vec<Capability>,
    /// The label of the block being written.
    label: Word,
    /// The label that follows the innermost loop.
    exit: Word,
}

/// Drivers may pad each array in shared memory to a multiple of this, and the limit counts the padding.
const SHARED_ALIGNMENT: u64 = 16;

impl Kernel {
    /// Writes the kernel out, or says why its target cannot run it.
    pub fn finish(self) -> Result<Shader, Error> {
        let target = self.target();
        let bytes = |&(ty, length): &(Type, u32)| {
            (u64::from(ty.bits() / 8) * u64::from(length)).next_multiple_of(SHARED_ALIGNMENT)
        };
        let shared_bytes = self.state.borrow().function.shared.iter().map(bytes).sum();
        self.check_limit("bytes of shared memory", shared_bytes, target.limits.shared_memory_bytes.into());
        if let Some(budget) = target.quirks.loop_budget {
            self.check_limit("loop iterations in one invocation", self.iterations.get(), budget.into());
        }
        let (state, grid) = (self.state.borrow(), self.grid.get());
        if let Some(error) = &state.error {
            return Err(error.clone());
        }
        if cfg!(debug_assertions)
            && let Err(fault) = verify(&state.function)
        {
            panic!("a kernel is malformed: {fault}\n{}", self.listing());
        }
        let (spirv, features) = Writer::new(&state.function, target).write(grid.threads);
        if let Some(limit) = target.quirks.soft_float_words.filter(|_| self.has_soft_float.get())
            && spirv.len() > limit as usize
        {
            let what = "words of code for emulated f64";
            return Err(Error::Limit { what, needed: spirv.len() as u64, limit: limit.into() });
        }
        let invocations = grid.workgroups.iter().fold(u64::from(grid.threads), |count, &n| count * u64::from(n));
        let work = state.work.saturating_mul(invocations);
        Ok(Shader {
            spirv,
            workgroups: grid.workgroups,
            features,
            subgroup_size: grid.subgroup_size,
            work,
            threads: grid.threads as usize,
            cooperates: shared_bytes > 0 || state.function.coherent,
            shared_bytes,
            iterations: self.iterations.get(),
        })
    }
}

/// rspirv fails only when an instruction is put outside a block, which would be a fault here.
fn placed<T>(result: Result<T, rspirv::dr::Error>) -> T {
    result.expect("instructions are written inside an open block")
}

impl<'a> Writer<'a> {
    fn new(function: &'a Function, target: &'a Target) -> Self {
        let live = liveness::find(function);
        let mut matrices = MatrixUnits::default();
        for (node, &is_live) in function.nodes.iter().zip(&live) {
            if let (Type::Matrix(unit, _), true) = (node.ty, is_live) {
                matrices = matrices.with(unit.input, unit.size);
            }
        }
        Writer {
            builder: Builder::new(),
            function,
            target,
            live,
            matrices,
            ids: vec![0; function.nodes.len()],
            declared: FxHashMap::default(),
            interface: Vec::new(),
            capabilities: vec![Capability::Shader, Capability::PhysicalStorageBufferAddresses],
            label: 0,
            exit: 0,
        }
    }

    /// Whether the kernel is written for Vulkan's memory model, which cooperative matrices need.
    fn has_vulkan_memory_model(&self) -> bool {
        self.matrices != MatrixUnits::default()
    }

    fn require(&mut self, capability: Capability) {
        if !self.capabilities.contains(&capability) {
            self.capabilities.push(capability);
        }
    }

    fn write(mut self, threads: u32) -> (Vec<u32>, Features) {
        self.builder.set_version(1, 5);
        let mut model = MemoryModel::GLSL450;
        if self.has_vulkan_memory_model() {
            model = MemoryModel::Vulkan;
            self.capabilities.extend([Capability::VulkanMemoryModel, Capability::CooperativeMatrixKHR]);
            self.builder.extension("SPV_KHR_cooperative_matrix");
        }
        self.builder.memory_model(AddressingModel::PhysicalStorageBuffer64, model);
        let void = self.builder.type_void();
        let signature = self.builder.type_function(void, []);
        let main = placed(self.builder.begin_function(void, None, FunctionControl::NONE, signature));
        self.label = placed(self.builder.begin_block(None));
        self.block(BlockId(0));
        placed(self.builder.ret());
        placed(self.builder.end_function());
        self.builder.entry_point(ExecutionModel::GLCompute, main, "main", &self.interface);
        self.builder.execution_mode(main, ExecutionMode::LocalSize, [threads, 1, 1]);

        let features = self.features();
        let preserve_specials = (Capability::SignedZeroInfNanPreserve, ExecutionMode::SignedZeroInfNanPreserve);
        let float_controls = [
            (features.preserve_specials16, preserve_specials, 16),
            (features.preserve_specials32, preserve_specials, 32),
            (features.preserve_specials64, preserve_specials, 64),
            (features.preserve_subnormals16, (Capability::DenormPreserve, ExecutionMode::DenormPreserve), 16),
            (features.round_to_even16, (Capability::RoundingModeRTE, ExecutionMode::RoundingModeRTE), 16),
        ];
        for (is_used, (capability, mode), bits) in float_controls {
            if is_used {
                self.require(capability);
                self.builder.execution_mode(main, mode, [bits]);
            }
        }
        if self.capabilities.contains(&Capability::BFloat16TypeKHR) {
            self.builder.extension("SPV_KHR_bfloat16");
        }
        for &capability in &self.capabilities {
            self.builder.capability(capability);
        }
        (self.builder.module().assemble(), features)
    }

    fn features(&self) -> Features {
        let uses = |capability| self.capabilities.contains(&capability);
        let mut features = Features::default();
        features.int64 = uses(Capability::Int64);
        features.float64 = uses(Capability::Float64);
        features.storage8 = uses(Capability::StorageBuffer8BitAccess);
        features.storage16 = uses(Capability::StorageBuffer16BitAccess);
        features.matrices = self.matrices;
        let mut nodes = self.function.nodes.iter().zip(&self.live);
        let computes_in_f16 = nodes.any(|(node, &is_live)| is_live && node.ty == Type::F16);
        features.float16 = computes_in_f16;
        features.round_to_even16 = computes_in_f16;
        features.preserve_subnormals16 = computes_in_f16;
        features.preserve_specials16 = computes_in_f16;
        features.preserve_specials32 = self.target.features.preserve_specials32;
        features.preserve_specials64 = self.target.features.preserve_specials64 && features.float64;
        features
    }
}
