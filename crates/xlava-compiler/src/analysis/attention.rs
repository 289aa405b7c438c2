//! The intrinsic for flash attention: a matrix of scores that is summed along its rows and never stored.
//!
//! A score is any scalar function of some shallow products of a query and a key, and of *side inputs* such as a mask.
//! The same form serves the gradient, in which "queries" and "keys" may have changed places.
//!
//! The operands, in order:
//!
//! | Operand | Dimensions | |
//! |---|---|---|
//! | `live` | batch, query blocks, key blocks | False where every score of a block is `masked` |
//! | `masked` | batch, queries | For a softmax. Otherwise such scores are zero |
//! | queries, keys | batch, queries or keys, depth | For each product |
//! | values | batch, keys, features | If the output has them |
//! | side inputs | batch, queries, keys | |

use std::ops::Range;

use xlava_hlo::{Computation, ComputationId, CustomCall, Instruction, InstructionId, Op, Value};
use xlava_kernel::Index;
use xlava_shape::Shape;

use super::{Axis, Intrinsic, Matrix, Read, dims};

/// The queries and the keys in a block of `live`.
pub(crate) const MASK_BLOCK: usize = 32;

/// What becomes of each query's scores.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AttentionOutput {
    /// `softmax(scores) @ values`.
    Softmax,
    /// That and the statistics, for some of the keys. It is zero, rather than NaN, if every score is minus infinity.
    PartialSoftmax,
    /// The highest score, and the sum of `exp(score - highest)`.
    Statistics,
    /// `scores @ values`.
    Product,
    /// The sum of the scores.
    Sum,
}

const TARGETS: [(AttentionOutput, &str); 5] = [
    (AttentionOutput::Softmax, "attention"),
    (AttentionOutput::PartialSoftmax, "attention_part"),
    (AttentionOutput::Statistics, "attention_statistics"),
    (AttentionOutput::Product, "attention_product"),
    (AttentionOutput::Sum, "attention_sum"),
];

impl AttentionOutput {
    pub(crate) fn of(op: &Op) -> Option<Self> {
        let Op::CustomCall(call) = op else { return None };
        let name = call.target.strip_prefix(Intrinsic::PREFIX)?;
        TARGETS.iter().find(|(_, known)| *known == name).map(|(output, _)| *output)
    }

    pub(crate) fn has_softmax(self) -> bool {
        matches!(self, Self::Softmax | Self::PartialSoftmax | Self::Statistics)
    }

    pub(crate) fn has_values(self) -> bool {
        matches!(self, Self::Softmax | Self::PartialSoftmax | Self::Product)
    }

    /// The call. `function` takes a result of each product, and then an element of each side input.
    pub(crate) fn apply<'b>(
        self,
        function: ComputationId,
        products: usize,
        operands: &[Value<'b>],
        shape: Shape,
    ) -> Value<'b> {
        let (_, name) = TARGETS.iter().find(|(output, _)| *output == self).expect("each output has a target");
        let mut call = CustomCall::new(format!("{}{name}", Intrinsic::PREFIX));
        call.backend_config = products.to_string().into_bytes();
        call.called_computations = vec![function];
        operands[0].builder().op_as(Op::CustomCall(Box::new(call)), operands, shape).named(name)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct AttentionSize {
    pub batch: usize,
    pub queries: usize,
    pub keys: usize,
    pub products: usize,
    /// Of the deepest product.
    pub depth: usize,
    /// Zero without values.
    pub features: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Factors {
    pub queries: InstructionId,
    pub keys: InstructionId,
}

/// A call of the intrinsic, taken apart.
pub(crate) struct Attention<'a> {
    body: &'a Computation,
    pub output: AttentionOutput,
    pub function: ComputationId,
    pub live: InstructionId,
    pub masked: InstructionId,
    pub products: Vec<Factors>,
    pub values: Option<InstructionId>,
    pub side_inputs: &'a [InstructionId],
    pub size: AttentionSize,
}

impl<'a> Attention<'a> {
    pub(crate) fn of(body: &'a Computation, it: &'a Instruction) -> Option<Self> {
        let output = AttentionOutput::of(&it.op)?;
        let (Op::CustomCall(call), &[live, masked, ref rest @ ..]) = (&it.op, &it.operands[..]) else { return None };
        let count: usize = str::from_utf8(&call.backend_config).ok()?.parse().ok()?;
        let (factors, rest) = rest.split_at(2 * count);
        let (values, side_inputs) = rest.split_at(output.has_values().into());
        let products = Vec::from_iter(factors.chunks(2).map(|pair| Factors { queries: pair[0], keys: pair[1] }));

        let extent = |id: InstructionId, axis: usize| dims(&body[id].shape)[axis];
        let size = AttentionSize {
            batch: extent(factors[0], 0),
            queries: extent(factors[0], 1),
            keys: extent(factors[1], 1),
            products: count,
            depth: factors.iter().map(|&id| extent(id, 2)).max()?,
            features: values.first().map_or(0, |&id| extent(id, 2)),
        };
        let (function, values) = (*call.called_computations.first()?, values.first().copied());
        Some(Attention { body, output, function, live, masked, products, values, side_inputs, size })
    }

    /// The call that a fusion holds, and where it is.
    pub(crate) fn find(body: &'a Computation) -> Option<(InstructionId, Self)> {
        body.iter().find_map(|(id, it)| Some((id, Self::of(body, it)?)))
    }

    /// Where the queries, keys and values are among the operands.
    pub(crate) fn factor_positions(&self) -> Range<usize> {
        2..2 + self.factors().count()
    }

    /// The queries, keys and values.
    pub(crate) fn factors(&self) -> impl Iterator<Item = InstructionId> {
        self.products.iter().flat_map(|product| [product.queries, product.keys]).chain(self.values)
    }

    /// One batch of one of those. `middle` is what its middle axis is to the product: K for values, and else free.
    pub(crate) fn matrix(&self, operand: InstructionId, batch: &Index, middle: Axis) -> Matrix<'a> {
        let (dims, batch) = (dims(&self.body[operand].shape), batch.clone());
        let (free, k) = if middle == Axis::Free { (dims[1], dims[2]) } else { (dims[2], dims[1]) };
        Matrix::new(self.body, free, k, move |free, k| {
            let (row, column) = if middle == Axis::Free { (free, k) } else { (k, free) };
            Read::new(operand, vec![batch.clone(), row.clone(), column.clone()])
        })
    }
}
