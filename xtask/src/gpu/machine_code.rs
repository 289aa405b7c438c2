//! Reads the machine code that RADV prints for AMD's chips.

use std::collections::HashMap;
use std::ops::Range;

/// Waits and padding, which do no work.
const IDLE: [&str; 5] = ["s_delay_alu", "s_wait", "s_nop", "s_clause", "s_code_end"];

/// One kernel's instructions, without the idle ones.
pub(super) struct MachineCode<'a> {
    pub(super) instructions: Vec<&'a str>,
    loops: Vec<Range<usize>>,
}

impl<'a> MachineCode<'a> {
    /// A block starts with a label such as `BB3:`, instructions are indented, and a branch backward closes a loop.
    pub(super) fn parse(text: &'a str) -> Self {
        let mut code = Self { instructions: Vec::new(), loops: Vec::new() };
        let mut labels = HashMap::new();
        for line in text.lines() {
            let Some(instruction) = line.strip_prefix('\t') else {
                labels.insert(line.trim_end_matches(':'), code.instructions.len());
                continue;
            };
            if IDLE.iter().any(|name| instruction.starts_with(name)) {
                continue;
            }
            code.instructions.push(instruction);
            let is_branch = instruction.starts_with("s_branch") || instruction.starts_with("s_cbranch");
            let destination = instruction.split_whitespace().nth(1).and_then(|label| labels.get(label));
            if is_branch && let Some(&start) = destination {
                code.loops.push(start..code.instructions.len());
            }
        }
        code
    }

    pub(super) fn loops(&self) -> impl Iterator<Item = &[&'a str]> {
        self.loops.iter().map(|range| &self.instructions[range.clone()])
    }
}

pub(super) fn is_matrix(instruction: &str) -> bool {
    instruction.starts_with("v_wmma")
}

pub(super) fn is_fma(instruction: &str) -> bool {
    instruction.starts_with("v_fma") || instruction.starts_with("v_dual_fma")
}

/// How many products an instruction adds up in each lane. `::` joins two that are issued together.
pub(super) fn multiply_adds(instruction: &str) -> usize {
    let products = |op: &str| match op {
        _ if op.starts_with("v_dot4") => 4,
        _ if op.starts_with("v_dot2") || op.starts_with("v_dual_dot2") || op.starts_with("v_pk_fma") => 2,
        _ => usize::from(is_fma(op)),
    };
    instruction.split(" :: ").map(products).sum()
}

/// How many bytes an instruction stores in each lane, as in `global_store_b128`.
pub(super) fn bytes_stored(instruction: &str) -> usize {
    let name = instruction.split_whitespace().next().unwrap_or_default();
    let bits = name.strip_prefix("global_store_").and_then(|kind| kind.rsplit_once('b')?.1.parse::<usize>().ok());
    bits.unwrap_or(0) / 8
}
