//! What a program needs of a device, and what it can use if it is there.

use std::collections::HashMap;

use xlava_target::Target;

use crate::{Program, metal};

pub(crate) const HEADER_WORDS: usize = 5;
const EXECUTION_MODE: u32 = 16;

impl Program {
    /// Each thing that the program needs and `device` lacks, in words: features, room for workgroups, and freedom from
    /// driver faults that its kernels do not work around.
    ///
    /// Subgroup sizes and workgroup counts are left to the runtime, which knows which sizes a device can be set to.
    pub fn missing_from(&self, device: &Target) -> Vec<String> {
        let mut missing: Vec<_> = self.features().missing_from(&device.features).into_iter().map(Into::into).collect();
        let workgroups: Vec<_> = self.kernels.iter().map(|kernel| Workgroup::of(&kernel.spirv)).collect();
        let mut check = |what: &str, need: fn(&Workgroup) -> u64, limit: u32| {
            if let Some(need) = workgroups.iter().map(need).max().filter(|&need| need > limit.into()) {
                missing.push(format!("{need} {what} (it has {limit})"));
            }
        };
        check("invocations in a workgroup", |it| it.invocations, device.limits.workgroup_size);
        check("bytes of shared memory", |it| it.shared_bytes, device.limits.shared_memory_bytes);

        if let Some(workarounds) = self.workarounds.filter(|_| !self.kernels.is_empty()) {
            let exceeded = |&budget: &u32| workarounds.loop_budget.is_none_or(|kept| kept > budget);
            let budget = device.quirks.loop_budget.filter(exceeded);
            missing.extend(budget.map(|budget| format!("loops of more than {budget} iterations")));
            if device.quirks.folds_float_zero && !workarounds.folds_float_zero {
                missing.push("exact arithmetic with a constant zero".into());
            }
            if device.quirks.crashes_on_joins && !workarounds.crashes_on_joins {
                missing.push("a way to join two words into 64 bits without a crash".into());
            }
            if device.quirks.rounds_ties_away && !workarounds.rounds_ties_away {
                missing.push("rounding of ties to even".into());
            }
        }
        missing
    }

    /// Rewrites a compiled program's kernels so that their arithmetic is as strict on `device` as on their own target.
    ///
    /// Not part of the API: the compiler calls it last, and the runtime when it loads a program.
    #[doc(hidden)]
    pub fn adapt_to(&mut self, device: &Target) {
        self.preserve_specials(device);
        let Some(workarounds) = &mut self.workarounds else { return };
        let is_metal = device.quirks.translates_to_metal;
        if workarounds.translates_to_metal == is_metal {
            return;
        }
        workarounds.translates_to_metal = is_metal;
        let rewrite = if is_metal { metal::adapt } else { metal::restore_no_contraction };
        for kernel in self.kernels.iter_mut().filter(|kernel| metal::can_adapt(&kernel.spirv)) {
            kernel.spirv = rewrite(&kernel.spirv).into();
        }
    }

    /// Has the kernels ask `device` to keep signed zeros, infinities and NaN in f32, if it can be asked. A target that
    /// may lack the feature cannot ask, and drivers then take every number to be finite.
    fn preserve_specials(&mut self, device: &Target) {
        const CAPABILITY: u32 = 17;
        const PRESERVE_CAPABILITY: u32 = 4466;
        const PRESERVE_MODE: u32 = 4461;
        if self.workarounds.is_none() || !device.features.preserve_specials32 {
            return;
        }
        for kernel in self.kernels.iter_mut().filter(|kernel| !kernel.features.preserve_specials32) {
            let mode = instructions(&kernel.spirv).find(|&(_, opcode, _)| opcode == EXECUTION_MODE);
            let Some((at, _, &[main, ..])) = mode else { continue };
            let (capability, mode) =
                ([2 << 16 | CAPABILITY, PRESERVE_CAPABILITY], [4 << 16 | EXECUTION_MODE, main, PRESERVE_MODE, 32]);
            let words = &kernel.spirv;
            kernel.spirv =
                [&words[..HEADER_WORDS], &capability, &words[HEADER_WORDS..at], &mode, &words[at..]].concat().into();
            kernel.features.preserve_specials32 = true;
        }
    }
}

/// The position, opcode and operands of each instruction of a SPIR-V module.
pub(crate) fn instructions(spirv: &[u32]) -> impl Iterator<Item = (usize, u32, &[u32])> {
    let mut next = HEADER_WORDS;
    std::iter::from_fn(move || {
        let (at, first) = (next, *spirv.get(next)?);
        next += first as usize >> 16;
        Some((at, first & 0xffff, spirv.get(at + 1..next)?))
    })
}

/// What a SPIR-V module declares of its workgroup.
#[derive(Default)]
struct Workgroup {
    invocations: u64,
    /// Of scalars, vectors and arrays of them. Structures, which the compiler never shares, count as nothing.
    shared_bytes: u64,
}

impl Workgroup {
    fn of(spirv: &[u32]) -> Self {
        const TYPE_INT: u32 = 21;
        const TYPE_FLOAT: u32 = 22;
        const TYPE_VECTOR: u32 = 23;
        const TYPE_ARRAY: u32 = 28;
        const TYPE_POINTER: u32 = 32;
        const CONSTANT: u32 = 43;
        const FUNCTION: u32 = 54;
        const VARIABLE: u32 = 59;
        const LOCAL_SIZE: u32 = 17;
        const SHARED: u32 = 4;

        // The value of each constant, and the size of each type or of what it points to.
        let (mut workgroup, mut numbers) = (Self::default(), HashMap::<u32, u64>::new());
        for (_, opcode, operands) in instructions(spirv) {
            let number = |id| numbers.get(&id).copied().unwrap_or(0);
            let (id, value) = match (opcode, operands) {
                (TYPE_INT | TYPE_FLOAT, &[id, bits, ..]) => (id, u64::from(bits / 8)),
                (TYPE_VECTOR, &[id, part, count]) => (id, number(part).saturating_mul(count.into())),
                (TYPE_ARRAY, &[id, element, length]) => (id, number(element).saturating_mul(number(length))),
                (TYPE_POINTER, &[id, SHARED, pointee]) => (id, number(pointee)),
                (CONSTANT, &[_, id, value, ..]) => (id, value.into()),
                (VARIABLE, &[pointer, _, SHARED, ..]) => {
                    workgroup.shared_bytes = workgroup.shared_bytes.saturating_add(number(pointer));
                    continue;
                }
                (EXECUTION_MODE, &[_, LOCAL_SIZE, x, y, z]) => {
                    workgroup.invocations = (u64::from(x) * u64::from(y)).saturating_mul(z.into());
                    continue;
                }
                (FUNCTION, _) => break,
                _ => continue,
            };
            numbers.insert(id, value);
        }
        workgroup
    }
}
