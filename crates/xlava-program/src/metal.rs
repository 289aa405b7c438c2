//! Rewrites the compiler's SPIR-V for MoltenVK, which translates it to Metal with SPIRV-Cross, and back.
//!
//! SPIRV-Cross makes an unoptimised call of each sum, difference and product that has `NoContraction`, and that call
//! loses the sign of a zero product. The decoration can go: a kernel that preserves NaN is compiled in Metal's safe mode.
//!
//! SPIRV-Cross also writes a value's expression where the value is used. That takes a load through a device address
//! past barriers and stores, and puts a product in one statement with a sum, which may fuse them. So each of these is
//! stored in a variable first.

use std::collections::{BTreeMap, BTreeSet};

use crate::needs::{HEADER_WORDS, instructions};

/// The header's word that exceeds every id.
const ID_BOUND: usize = 3;

const TYPE_VOID: u32 = 19;
const TYPE_FORWARD_POINTER: u32 = 39;
const TYPE_POINTER: u32 = 32;
const FUNCTION: u32 = 54;
const VARIABLE: u32 = 59;
const LOAD: u32 = 61;
const STORE: u32 = 62;
const DECORATE: u32 = 71;
const F_ADD: u32 = 129;
const F_SUB: u32 = 131;
const F_MUL: u32 = 133;
const LABEL: u32 = 248;

const NO_CONTRACTION: u32 = 42;
const FUNCTION_STORAGE: u32 = 7;
/// The memory operand that every access through a device address has.
const ALIGNED: u32 = 2;

fn push(words: &mut Vec<u32>, opcode: u32, operands: &[u32]) {
    let length = operands.len() as u32 + 1;
    words.push(length << 16 | opcode);
    words.extend(operands);
}

/// The ids of the sums, differences and products of floats.
fn arithmetic(spirv: &[u32]) -> BTreeSet<u32> {
    let result = |(_, opcode, operands): (usize, u32, &[u32])| match (opcode, operands) {
        (F_ADD | F_SUB | F_MUL, &[_, id, ..]) => Some(id),
        _ => None,
    };
    instructions(spirv).filter_map(result).collect()
}

/// The type and id of an instruction's result, if it has to go through a variable.
fn pinned(opcode: u32, operands: &[u32]) -> Option<(u32, u32)> {
    match (opcode, operands) {
        (F_MUL, &[ty, id, ..]) => Some((ty, id)),
        (LOAD, &[ty, id, _, access, ..]) if access & ALIGNED != 0 => Some((ty, id)),
        _ => None,
    }
}

/// Whether a kernel has a single function, as the compiler's do. No other can be rewritten.
pub(crate) fn can_adapt(spirv: &[u32]) -> bool {
    instructions(spirv).filter(|&(_, opcode, _)| opcode == FUNCTION).count() == 1
}

/// The kernel as MoltenVK needs it.
pub(crate) fn adapt(spirv: &[u32]) -> Vec<u32> {
    let Some(header) = spirv.get(..HEADER_WORDS) else { return spirv.to_vec() };
    let mut bound = header[ID_BOUND];
    let mut new_id = || {
        let id = bound;
        bound = bound.saturating_add(1);
        id
    };
    let mut pointer_types = BTreeMap::new();
    let mut variables = BTreeMap::new();
    let mut declarations = Vec::new();
    for (ty, id) in instructions(spirv).filter_map(|(_, opcode, operands)| pinned(opcode, operands)) {
        let pointer_type = *pointer_types.entry(ty).or_insert_with(&mut new_id);
        let variable = new_id();
        variables.insert(id, variable);
        push(&mut declarations, VARIABLE, &[pointer_type, variable, FUNCTION_STORAGE]);
    }

    let arithmetic = arithmetic(spirv);
    let mut words = header.to_vec();
    for (_, opcode, operands) in instructions(spirv) {
        if let Some((ty, id)) = pinned(opcode, operands) {
            let value = new_id();
            push(&mut words, opcode, &[&[ty, value], &operands[2..]].concat());
            push(&mut words, STORE, &[variables[&id], value]);
            push(&mut words, LOAD, &[ty, id, variables[&id]]);
            continue;
        }
        match (opcode, operands) {
            (DECORATE, [id, NO_CONTRACTION]) if arithmetic.contains(id) => {}
            (FUNCTION, _) => {
                for (ty, pointer_type) in std::mem::take(&mut pointer_types) {
                    push(&mut words, TYPE_POINTER, &[pointer_type, FUNCTION_STORAGE, ty]);
                }
                push(&mut words, opcode, operands);
            }
            (LABEL, _) => {
                push(&mut words, opcode, operands);
                words.append(&mut declarations);
            }
            _ => push(&mut words, opcode, operands),
        }
    }
    words[ID_BOUND] = bound;
    words
}

/// A kernel that was [adapted](adapt), for any other driver. Its variables do no harm there.
pub(crate) fn restore_no_contraction(spirv: &[u32]) -> Vec<u32> {
    // Decorations stand just before the types.
    let first_type = instructions(spirv).find(|(_, opcode, _)| (TYPE_VOID..=TYPE_FORWARD_POINTER).contains(opcode));
    let Some((at, ..)) = first_type else { return spirv.to_vec() };
    let mut words = spirv[..at].to_vec();
    for id in arithmetic(spirv) {
        push(&mut words, DECORATE, &[id, NO_CONTRACTION]);
    }
    words.extend(&spirv[at..]);
    words
}
