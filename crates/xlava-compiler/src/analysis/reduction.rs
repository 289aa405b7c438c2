//! Operations in which each result combines many terms: reductions, windows, dots and convolutions.

use xlava_hlo::{BinaryOp, Computation, Instruction, InstructionId, Module, Op, other_dims};
use xlava_kernel::{Element, Index};
use xlava_shape::ElementType;

use super::{Contraction, Read, Side, Taps, count, dims, pick, place, suits_tiles};

/// A reduction of no more terms than this is written out where it is used.
const FEW_TERMS: usize = 9;

/// How a reduction is best computed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Method {
    /// Like any other element, by whichever invocation needs it.
    Inline,
    /// Once for each result, by the lanes of a reduction kernel.
    Reduce,
    /// By a GEMM kernel.
    Gemm,
}

/// The terms of each result of an instruction.
pub(crate) struct Reduction<'a> {
    pub instruction: &'a Instruction,
    /// The terms form an array of these dimensions, combined in row-major order.
    pub terms: Vec<usize>,
    /// Set for a sum of products.
    pub contraction: Option<Contraction<'a>>,
    from: &'a [usize],
}

/// The operator, if all that `reducer` does is to apply one to its two parameters.
pub(crate) fn operator(reducer: &Computation) -> Option<BinaryOp> {
    let root = &reducer[reducer.root()];
    let (Op::Binary(op), &[a, b]) = (&root.op, reducer.parameters()) else { return None };
    (root.operands == [a, b] || (root.operands == [b, a] && op.is_commutative())).then_some(*op)
}

/// Whether `reducer` adds real or complex floats, so that the order and number of its terms affect its accuracy.
pub(crate) fn adds_floats(reducer: &Computation) -> bool {
    operator(reducer) == Some(BinaryOp::Add) && reducer[reducer.root()].array().element_type().real_type().is_float()
}

fn ascending(axes: &[usize]) -> Vec<usize> {
    let mut axes = axes.to_vec();
    axes.sort_unstable();
    axes
}

impl<'a> Reduction<'a> {
    pub(crate) fn of(body: &'a Computation, instruction: &'a Instruction) -> Option<Self> {
        let from = dims(&body[*instruction.operands.first()?].shape);
        let contraction = Contraction::of(body, instruction);
        let terms = match &instruction.op {
            Op::Reduce { dimensions, .. } => pick(from, &ascending(dimensions)),
            Op::ReduceWindow { window, .. } => window.iter().map(|window| Taps::of(window).count()).collect(),
            _ => contraction.as_ref()?.depth.clone(),
        };
        Some(Reduction { instruction, terms, contraction, from })
    }

    pub(crate) fn method(&self) -> Method {
        match &self.contraction {
            Some(product) if suits_tiles(count(&product.rows), count(&product.columns), count(&product.depth)) => {
                Method::Gemm
            }
            _ if count(&self.terms) <= FEW_TERMS => Method::Inline,
            _ => Method::Reduce,
        }
    }

    /// The type in which a sum of products is formed.
    pub(crate) fn accumulator_type(&self, body: &Computation) -> ElementType {
        let result = self.instruction.array().element_type();
        let operands = self.instruction.operands.iter().map(|&operand| body[operand].array().element_type());
        // An operand is never rounded to a narrower float before it is multiplied.
        let wider = operands.filter(|ty| ty.is_float() && result.is_float() && ty.bit_width() > result.bit_width());
        Element::accumulator_type(wider.max_by_key(|ty| ty.bit_width()).unwrap_or(result))
    }

    /// Whether it is a sum of real or complex floats, or of their products, with accumulators of 32 bits or more.
    pub(crate) fn is_float_sum(&self, module: &Module, body: &Computation) -> bool {
        match self.instruction.op.called()[..] {
            [reducer] => adds_floats(&module[reducer]) && self.instruction.array().element_type().bit_width() >= 32,
            _ => self.accumulator_type(body).real_type().is_float(),
        }
    }

    /// Whether terms may be combined out of order. An argmax's may not: it keeps the first NaN that it meets.
    pub(crate) fn commutes(&self, module: &Module) -> bool {
        let reducers = self.instruction.op.called();
        reducers.iter().all(|&reducer| operator(&module[reducer]).is_some_and(BinaryOp::is_commutative))
    }

    /// What one term of the result at `at` reads: two factors, or an element of each array that is reduced.
    pub(crate) fn reads(&self, at: &[Index], term: &[Index]) -> Vec<Read> {
        if let Some(contraction) = &self.contraction {
            let [batch, row, column] = contraction.split(at);
            return vec![
                contraction.read(Side::Lhs, &batch, &row, term),
                contraction.read(Side::Rhs, &batch, &column, term),
            ];
        }
        let operands = &self.instruction.operands;
        let read = |&operand| {
            let (mut read, rank) = (Read::new(operand, Vec::new()), self.from.len());
            read.at = match &self.instruction.op {
                Op::Reduce { dimensions, .. } => {
                    place(rank, &[(&other_dims(rank, &[dimensions]), at), (&ascending(dimensions), term)])
                }
                Op::ReduceWindow { window, .. } => (0..rank)
                    .map(|axis| Taps::of(&window[axis]).element(&mut read, &at[axis], &term[axis], self.from[axis]))
                    .collect(),
                _ => unreachable!("the other reductions are contractions"),
            };
            read
        };
        operands[..operands.len() / 2].iter().map(read).collect()
    }

    /// The operands that give the first accumulators. A sum of products has none, and starts from zero.
    pub(crate) fn inits(&self) -> &'a [InstructionId] {
        let operands = &self.instruction.operands;
        if self.contraction.is_some() { &[] } else { &operands[operands.len() / 2..] }
    }
}
