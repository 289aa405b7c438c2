//! What a fusion does to each result of its dominant operation.

use xlava_hlo::{Computation, InstructionId, Op};

use super::{Point, dims, keeps_each_element, pick, reshape};

/// The instructions that carry each element of `hero` into one element of the root.
pub(crate) struct Epilogue<'a> {
    body: &'a Computation,
    pub hero: InstructionId,
    /// In order.
    path: Vec<InstructionId>,
}

impl<'a> Epilogue<'a> {
    pub(crate) fn of(body: &'a Computation, hero: InstructionId) -> Option<Self> {
        let mut toward_root = body.table(None);
        for (id, it) in body.iter().rev() {
            let reaches_root = id == body.root() || toward_root[id].is_some();
            if reaches_root && keeps_each_element(&it.op) {
                it.operands.iter().for_each(|&operand| toward_root[operand] = Some(id));
            }
        }
        let path = Vec::from_iter(std::iter::successors(toward_root[hero], |&id| toward_root[id]));
        (hero == body.root() || !path.is_empty()).then_some(Epilogue { body, hero, path })
    }

    /// The point of the root that the hero's element at `at` goes into.
    pub(crate) fn destination(&self, mut at: Point) -> Point {
        for it in self.path.iter().map(|&id| &self.body[id]) {
            match &it.op {
                Op::Reshape => at = reshape(&at, dims(&self.body[it.operands[0]].shape), dims(&it.shape)),
                Op::Transpose { permutation } => at = pick(&at, permutation),
                _ => {}
            }
        }
        at
    }
}
