//! Prints a kernel as SSA text.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use crate::fold::float;
use crate::ir::{BlockId, Function, Node, NodeId, Op, Ordered, Pure};
use crate::{Kernel, Type, liveness};

impl Kernel {
    /// The live nodes, one a line, with values numbered in order and constants in place.
    pub fn listing(&self) -> String {
        let function = &self.state.borrow().function;
        let grid = self.grid.get();
        let [x, y, z] = grid.workgroups;
        let mut printer = Printer::new(function);
        printer.line(&format!("workgroups {x}x{y}x{z} of {} threads", grid.threads));
        for (array, (ty, length)) in function.shared.iter().enumerate() {
            printer.line(&format!("shared{array}: [{ty}; {length}]"));
        }
        printer.block(BlockId(0));
        printer.text
    }
}

/// Constants from here on are more often masks than numbers.
const LEAST_HEXADECIMAL: u64 = 0xffff;

struct Printer<'a> {
    function: &'a Function,
    live: Vec<bool>,
    numbers: FxHashMap<NodeId, usize>,
    depth: usize,
    text: String,
}

impl<'a> Printer<'a> {
    fn new(function: &'a Function) -> Self {
        Printer {
            function,
            live: liveness::find(function),
            numbers: FxHashMap::default(),
            depth: 0,
            text: String::new(),
        }
    }

    fn line(&mut self, line: &str) {
        writeln!(self.text, "{}{}", "  ".repeat(self.depth), line.trim_end()).expect("a string takes any text");
    }

    fn name(&mut self, id: NodeId) -> String {
        if let Op::Pure(Pure::Constant(bits)) = self.function[id].op {
            return constant(self.function[id].ty, bits);
        }
        let next = self.numbers.len();
        format!("%{}", self.numbers.entry(id).or_insert(next))
    }

    fn names(&mut self, ids: &[NodeId]) -> String {
        Vec::from_iter(ids.iter().map(|&id| self.name(id))).join(", ")
    }

    /// Such as `%1: u32, %2: f32 = `, or nothing if no value is defined.
    fn definitions(&mut self, ids: &[NodeId]) -> String {
        let function = self.function;
        let typed = Vec::from_iter(ids.iter().map(|&id| format!("{}: {}", self.name(id), function[id].ty)));
        if typed.is_empty() { String::new() } else { typed.join(", ") + " = " }
    }

    fn block(&mut self, block: BlockId) {
        let function = self.function;
        for &id in &function[block].nodes {
            if self.live[id.0 as usize] {
                self.node(id, &function[id]);
            }
        }
        if !function[block].yields.is_empty() {
            let yields = self.names(&function[block].yields);
            self.line(&format!("yield {yields}"));
        }
    }

    fn nested(&mut self, opening: &str, block: BlockId) {
        self.line(&format!("{} {{", opening.trim_end()));
        self.depth += 1;
        self.block(block);
        self.depth -= 1;
    }

    fn node(&mut self, id: NodeId, node: &Node) {
        if matches!(node.op, Op::Pure(Pure::Constant(_)) | Op::Ordered(Ordered::Defined)) {
            return;
        }
        let operands = self.names(&node.operands);
        match &node.op {
            Op::Ordered(Ordered::Branch { arms: [then, otherwise], results }) => {
                let results = self.definitions(results);
                self.nested(&format!("{results}if {operands}"), *then);
                let otherwise_block = &self.function[*otherwise];
                if !otherwise_block.nodes.is_empty() || !otherwise_block.yields.is_empty() {
                    self.nested("} else", *otherwise);
                }
                self.line("}");
            }
            Op::Ordered(Ordered::Loop { body, carried, results }) => {
                let results = self.definitions(results);
                let carried = self.definitions(carried);
                self.nested(&format!("{results}loop {carried}{operands}"), *body);
                self.line("}");
            }
            op => {
                let result = if op.has_result() { self.definitions(&[id]) } else { String::new() };
                self.line(&format!("{result}{} {operands}", self.mnemonic(op)));
            }
        }
    }

    fn mnemonic(&self, op: &Op) -> String {
        match op {
            Op::Pure(Pure::Builtin(builtin)) => snake_case(builtin),
            Op::Pure(Pure::Read(argument)) if self.function.is_read_only(*argument) => "read_only".into(),
            Op::Pure(Pure::Read(_)) => "read".into(),
            Op::Pure(op) => snake_case(op),
            Op::Ordered(op) => snake_case(op),
        }
    }
}

fn constant(ty: Type, bits: u64) -> String {
    match ty {
        Type::Bool => (bits != 0).to_string(),
        Type::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        _ if ty.is_float() => format!("{:?}", float(ty, bits)),
        Type::S32 => (bits as i32).to_string(),
        Type::S64 => (bits as i64).to_string(),
        Type::Matrix(..) => "zeros".into(),
        _ if bits >= LEAST_HEXADECIMAL => format!("{bits:#x}"),
        _ => bits.to_string(),
    }
}

/// `LoadMatrix(0, RowMajor)` as `load_matrix(0, row_major)`.
fn snake_case(op: &impl std::fmt::Debug) -> String {
    let mut name = String::new();
    for letter in format!("{op:?}").chars() {
        if letter.is_uppercase() && name.ends_with(char::is_alphanumeric) {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
