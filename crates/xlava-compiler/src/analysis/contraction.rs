//! Dots and convolutions, both seen as a batch of matrix products.

use xlava_hlo::{Computation, Convolution, Dot, Instruction, InstructionId, Op};
use xlava_kernel::Index;

use super::{Point, Read, Taps, dims, pick, place};

/// One of a product's operands.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Lhs,
    Rhs,
}

impl Side {
    pub(crate) fn other(self) -> Side {
        if self == Side::Lhs { Side::Rhs } else { Side::Lhs }
    }
}

/// `result[batch, row, column]` is the sum over `depth` of `left[batch, row, depth] * right[batch, column, depth]`.
///
/// A convolution's rows are its output positions, its depth runs over a window, and its batch over the groups. If its
/// input is dilated, the batch also runs over the phases of the positions, and each phase has only its own [`Taps`].
pub(crate) struct Contraction<'a> {
    pub batch: Vec<usize>,
    pub rows: Vec<usize>,
    pub columns: Vec<usize>,
    pub depth: Vec<usize>,
    operands: [(InstructionId, &'a [usize]); 2],
    form: Form<'a>,
}

enum Form<'a> {
    Dot(&'a Dot),
    /// With the taps along each spatial axis.
    Convolution(&'a Convolution, Vec<Taps>),
}

impl<'a> Contraction<'a> {
    pub(crate) fn of(body: &'a Computation, it: &'a Instruction) -> Option<Self> {
        let &[lhs, rhs] = &it.operands[..] else { return None };
        let operands @ [(_, left), (_, right)] = [lhs, rhs].map(|operand| (operand, dims(&body[operand].shape)));
        let result = dims(&it.shape);
        match &it.op {
            Op::Dot(dot) => Some(Contraction {
                batch: pick(left, &dot.lhs_batch),
                rows: pick(left, &dot.lhs_free(left.len())),
                columns: pick(right, &dot.rhs_free(right.len())),
                depth: pick(left, &dot.lhs_contracting),
                operands,
                form: Form::Dot(dot),
            }),
            Op::Convolution(conv) => {
                let groups = conv.feature_group_count * conv.batch_group_count;
                let (mut batch, mut rows) = (vec![groups], vec![result[conv.output_batch]]);
                let (mut visited, mut all_taps) = (right.to_vec(), Vec::new());
                for (spatial, window) in conv.window.iter().enumerate() {
                    let positions = result[conv.output_spatial[spatial]];
                    let taps = Taps::of_convolution(window, positions);
                    batch.push(taps.phases(positions));
                    rows.push(positions / taps.phases(positions));
                    visited[conv.kernel_spatial[spatial]] = taps.count();
                    all_taps.push(taps);
                }
                Some(Contraction {
                    batch,
                    rows,
                    columns: vec![result[conv.output_feature] / groups],
                    depth: pick(&visited, &depth_axes(conv)),
                    operands,
                    form: Form::Convolution(conv, all_taps),
                })
            }
            _ => None,
        }
    }

    /// The dimensions that only this side has.
    pub(crate) fn free(&self, side: Side) -> &[usize] {
        if side == Side::Lhs { &self.rows } else { &self.columns }
    }

    /// One side's factor; zero where its conditions fail.
    pub(crate) fn read(&self, side: Side, batch: &[Index], free: &[Index], depth: &[Index]) -> Read {
        let (operand, from) = self.operands[side as usize];
        let mut read = Read::new(operand, Vec::new());
        let rank = from.len();
        read.at = match (&self.form, side) {
            (Form::Dot(dot), Side::Lhs) => {
                place(rank, &[(&dot.lhs_batch, batch), (&dot.lhs_free(rank), free), (&dot.lhs_contracting, depth)])
            }
            (Form::Dot(dot), Side::Rhs) => {
                place(rank, &[(&dot.rhs_batch, batch), (&dot.rhs_free(rank), free), (&dot.rhs_contracting, depth)])
            }
            (Form::Convolution(conv, taps), Side::Lhs) => {
                let term = place(rank, &[(&depth_axes(conv), depth)]);
                let (group, features) = (&batch[0], self.operands[1].1[conv.kernel_input_feature]);
                let mut at = place(rank, &[]);
                at[conv.input_batch] = group % conv.batch_group_count * self.rows[0] + &free[0];
                at[conv.input_feature] = group % conv.feature_group_count * features + &term[conv.kernel_input_feature];
                for (spatial, position) in self.positions(batch, free).iter().enumerate() {
                    let (axis, turn) = (conv.input_spatial[spatial], &term[conv.kernel_spatial[spatial]]);
                    at[axis] = taps[spatial].element(&mut read, position, turn, from[axis]);
                }
                at
            }
            (Form::Convolution(conv, taps), Side::Rhs) => {
                let mut at = place(rank, &[(&depth_axes(conv), depth)]);
                at[conv.kernel_output_feature] = &batch[0] * self.columns[0] + &free[0];
                for (spatial, &axis) in conv.kernel_spatial.iter().enumerate() {
                    at[axis] = taps[spatial].weight(&mut read, &batch[1 + spatial], &at[axis]);
                }
                at
            }
        };
        read
    }

    /// Where a convolution's window stands along each spatial axis.
    fn positions(&self, batch: &[Index], row: &[Index]) -> Point {
        (1..row.len()).map(|axis| &row[axis] * self.batch[axis] + &batch[axis]).collect()
    }

    /// The point of the result that has this batch, row and column.
    pub(crate) fn join(&self, batch: &[Index], row: &[Index], column: &[Index]) -> Point {
        let Form::Convolution(conv, _) = self.form else { return [batch, row, column].concat() };
        let mut at = place(row.len() + 1, &[(&conv.output_spatial, &self.positions(batch, row))]);
        at[conv.output_batch] = row[0].clone();
        at[conv.output_feature] = &batch[0] * self.columns[0] + &column[0];
        at
    }

    /// The inverse of [`Contraction::join`].
    pub(crate) fn split(&self, at: &[Index]) -> [Point; 3] {
        let Form::Convolution(conv, _) = self.form else {
            let (batch, free) = at.split_at(self.batch.len());
            let (row, column) = free.split_at(self.rows.len());
            return [batch, row, column].map(<[Index]>::to_vec);
        };
        let (feature, per_group) = (&at[conv.output_feature], self.columns[0].max(1));
        let (mut batch, mut row) = (vec![feature / per_group], vec![at[conv.output_batch].clone()]);
        for (&axis, &phases) in conv.output_spatial.iter().zip(&self.batch[1..]) {
            batch.push(&at[axis] % phases);
            row.push(&at[axis] / phases);
        }
        [batch, row, vec![feature % per_group]]
    }
}

/// Whether matrices are large enough every way for tiles to pay.
pub(crate) fn suits_tiles(rows: usize, columns: usize, depth: usize) -> bool {
    rows.min(columns) >= 4 && rows * columns >= 64 && depth >= 8
}

/// The kernel's axes that are summed over, in the order in which the input holds their partners.
fn depth_axes(conv: &Convolution) -> Vec<usize> {
    let spatial = conv.input_spatial.iter().zip(&conv.kernel_spatial);
    let mut pairs: Vec<_> = spatial.chain([(&conv.input_feature, &conv.kernel_input_feature)]).collect();
    pairs.sort();
    pairs.into_iter().map(|(_, &kernel_axis)| kernel_axis).collect()
}
