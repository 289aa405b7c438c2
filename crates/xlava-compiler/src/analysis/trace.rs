//! Follows the indexing maps with symbolic indices.

use rustc_hash::FxHashMap;
use xlava_hlo::{Computation, Instruction, InstructionId, InstructionMap, Op};
use xlava_kernel::Index;

use super::{Attention, Method, Point, Reduction, count, dims, joined, moved, reinterpreted, update_origin, updated};

/// Above the ids of a kernel's own variables, so that the two can be mixed. Axis `n` of a result is this plus `n`.
const FIRST_AXIS: u32 = 1 << 30;
const FIRST_UNKNOWN: u32 = FIRST_AXIS + (1 << 16);

/// An element of an operand that an instruction needs.
pub(crate) struct Need {
    pub operand: InstructionId,
    pub at: Point,
    /// How many of them it needs for each element of its own, on average.
    pub times: f64,
    /// Whether it is computed inside a branch, and so shared with no other need.
    pub in_branch: bool,
}

/// Makes up variables for the terms of reductions and for indices that come from data.
#[derive(Default)]
pub(crate) struct Unknowns {
    made: u32,
    starts: FxHashMap<(InstructionId, Point, usize), Index>,
}

/// The axes of the result along which `at` varies, if it varies along nothing else.
pub(crate) fn axes_of(at: &[Index], rank: usize) -> Option<Vec<usize>> {
    let mentions = |test: &dyn Fn(u32) -> bool| at.iter().any(|index| index.mentions(&test));
    let axes = (0..rank).filter(|&axis| mentions(&|id| id == FIRST_AXIS + axis as u32));
    (!mentions(&|id| id >= FIRST_UNKNOWN)).then(|| axes.collect())
}

/// Whether each element of an operand goes into exactly one element of the result.
pub(crate) fn keeps_each_element(op: &Op) -> bool {
    op.is_elementwise() || matches!(op, Op::Reshape | Op::Transpose { .. } | Op::Tuple)
}

impl Unknowns {
    /// Any point of a result, with a variable for each axis.
    pub(crate) fn any_point(dims: &[usize]) -> Point {
        (FIRST_AXIS..).zip(dims).map(|(id, &extent)| Index::variable(id, 0, extent.max(1) as i64 - 1)).collect()
    }

    fn fresh(&mut self, extent: usize) -> Index {
        self.made += 1;
        Index::variable(FIRST_UNKNOWN + self.made, 0, extent.max(1) as i64 - 1)
    }

    /// Any point of an array, unrelated to every other.
    pub(crate) fn fresh_point(&mut self, dims: &[usize]) -> Point {
        dims.iter().map(|&extent| self.fresh(extent)).collect()
    }

    fn start(&mut self, needs: &mut Vec<Need>, operand: InstructionId, at: Point, max: usize) -> Index {
        needs.push(Need::once(operand, at.clone()));
        let fresh = self.fresh(max + 1);
        self.starts.entry((operand, at, max)).or_insert(fresh).clone()
    }

    /// What the element of `it` at `at` is made from, if it can be computed on its own.
    pub(crate) fn needs(&mut self, body: &Computation, it: &Instruction, at: &[Index]) -> Option<Vec<Need>> {
        let mut needs = Vec::new();
        let here = |&operand: &InstructionId| Need::once(operand, at.to_vec());
        match &it.op {
            Op::Constant(_) | Op::Iota { .. } | Op::GetDimensionSize { .. } => {}
            Op::GetTupleElement(_) | Op::Tuple => needs.extend(it.operands.iter().map(here)),
            op if op.is_elementwise() => needs.extend(it.operands.iter().map(here)),
            Op::BitcastConvert => {
                needs.extend(reinterpreted(body, it, at).into_iter().map(|at| Need::once(it.operands[0], at)));
            }
            Op::Concatenate { dimension } => {
                let share = |operand: InstructionId| {
                    count(dims(&body[operand].shape)) as f64 / count(dims(&it.shape)).max(1) as f64
                };
                let pieces = joined(body, it, *dimension, at).into_iter().map(|(read, _)| read);
                needs.extend(pieces.map(|read| Need {
                    times: share(read.operand),
                    in_branch: true,
                    ..Need::once(read.operand, read.at)
                }));
            }
            Op::DynamicUpdateSlice => {
                let read = updated(body, it, at, &mut |operand, at, max| self.start(&mut needs, operand, at, max));
                needs.extend([here(&it.operands[0]), Need::once(read.operand, read.at)]);
            }
            _ if let Some(attention) = Attention::of(body, it) => {
                let size = attention.size;
                let scores = (size.batch * size.queries * size.keys) as f64;
                for (position, &operand) in it.operands.iter().enumerate() {
                    let whole = dims(&body[operand].shape);
                    // As in a dot, a factor is needed for each score that it goes into.
                    let is_factor = attention.factor_positions().contains(&position);
                    let reads = if is_factor { scores * whole[2] as f64 } else { count(whole) as f64 };
                    let times = reads / count(dims(&it.shape)) as f64;
                    needs.push(Need { times, ..Need::once(operand, self.fresh_point(whole)) });
                }
            }
            // It goes over its operands many times, so they must be stored.
            op if super::Routine::of(op).is_some() => return None,
            // These are computed whole, and read each element of an operand once, or an index once for each update.
            Op::Scatter { .. } | Op::CustomCall(_) => {
                let size = |operand: &InstructionId| count(dims(&body[*operand].shape)) as f64;
                let scatters = matches!(it.op, Op::Scatter { .. });
                for operand in &it.operands[if scatters { it.operands.len() / 2 } else { 0 }..] {
                    let reads = size(if scatters { &it.operands[it.operands.len() - 1] } else { operand });
                    let at = self.fresh_point(dims(&body[*operand].shape));
                    needs.push(Need { times: reads / size(&it.operands[0]), ..Need::once(*operand, at) });
                }
            }
            _ => match Reduction::of(body, it) {
                Some(reduction) => {
                    let (times, reads) =
                        (count(&reduction.terms) as f64, reduction.reads(at, &self.fresh_point(&reduction.terms)));
                    needs.extend(reads.into_iter().map(|read| Need { times, ..Need::once(read.operand, read.at) }));
                    needs.extend(reduction.inits().iter().map(|&init| Need::once(init, Vec::new())));
                }
                None => {
                    let read = moved(body, it, at, &mut |operand, at, max| self.start(&mut needs, operand, at, max))?;
                    needs.push(Need::once(read.operand, read.at));
                    if let Op::Pad(_) = it.op {
                        needs.push(Need::once(it.operands[1], Vec::new()));
                    }
                }
            },
        }
        Some(needs)
    }

    /// What a dynamic-update-slice needs to write one element of its update in place.
    pub(crate) fn update_needs(&mut self, body: &Computation, it: &Instruction) -> Vec<Need> {
        let update = it.operands[1];
        let mut needs = vec![Need::once(update, Unknowns::any_point(dims(&body[update].shape)))];
        update_origin(body, it, &mut |operand, at, max| self.start(&mut needs, operand, at, max));
        needs
    }
}

impl Need {
    pub(crate) fn once(operand: InstructionId, at: Point) -> Need {
        Need { operand, at, times: 1.0, in_branch: false }
    }
}

/// For each instruction of a fusion, the distinct points at which one element of `from` needs it.
pub(crate) struct Trace(InstructionMap<Vec<Point>>);

impl Trace {
    pub(crate) fn new(body: &Computation, from: impl IntoIterator<Item = (InstructionId, Point)>) -> Trace {
        Trace::through(body, from, |_| true)
    }

    /// From any element of the root.
    pub(crate) fn of_root(body: &Computation) -> Trace {
        Trace::new(body, [(body.root(), Unknowns::any_point(dims(body.result_shape())))])
    }

    /// Stops at the reductions that are computed once for a row or a tile.
    pub(crate) fn within_rows(body: &Computation, from: impl IntoIterator<Item = (InstructionId, Point)>) -> Trace {
        Trace::through(body, from, |it| {
            Reduction::of(body, it).is_none_or(|reduction| reduction.method() == Method::Inline)
        })
    }

    fn through(
        body: &Computation,
        from: impl IntoIterator<Item = (InstructionId, Point)>,
        passes: impl Fn(&Instruction) -> bool,
    ) -> Trace {
        let (mut points, mut unknowns) = (body.table(Vec::new()), Unknowns::default());
        from.into_iter().for_each(|(id, at)| points[id].push(at));
        for (id, it) in body.iter().rev().filter(|(_, it)| passes(it)) {
            let needs: Vec<_> = points[id].iter().filter_map(|at| unknowns.needs(body, it, at)).flatten().collect();
            for Need { operand, at, .. } in needs {
                if !points[operand].contains(&at) {
                    points[operand].push(at);
                }
            }
        }
        Trace(points)
    }

    pub(crate) fn points(&self, id: InstructionId) -> &[Point] {
        &self.0[id]
    }

    /// Each read of a parameter: which one, and the row-major position in it.
    pub(crate) fn loads<'a>(&'a self, body: &'a Computation) -> impl Iterator<Item = (InstructionId, Index)> + 'a {
        let positions =
            move |id| self.points(id).iter().map(move |at| (id, Index::linearize(at, dims(&body[id].shape))));
        body.parameters().iter().copied().flat_map(positions)
    }

    /// The read of the parameter with the most elements, which decides how memory is best walked.
    pub(crate) fn largest_load(&self, body: &Computation) -> Option<(InstructionId, Index)> {
        self.loads(body).max_by_key(|(id, _)| count(dims(&body[*id].shape)))
    }

    /// Whether it takes a division to follow `axis` of the result to `position`.
    pub(crate) fn divides(position: &Index, axis: usize) -> bool {
        position.divides(&|id| id == FIRST_AXIS + axis as u32)
    }

    /// How far `position` moves at a step along `axis` of the result, away from any edge.
    pub(crate) fn stride(position: &Index, axis: usize, extent: usize) -> u64 {
        let at = |index: usize| position.evaluate(&|id| if id == FIRST_AXIS + axis as u32 { index as i64 } else { 0 });
        // The least of a few steps, since any one may cross the end of a row.
        let steps =
            [0, extent / 2].into_iter().filter(|from| from + 1 < extent).map(|from| at(from + 1).abs_diff(at(from)));
        steps.filter(|&step| step > 0).min().unwrap_or(0)
    }
}
