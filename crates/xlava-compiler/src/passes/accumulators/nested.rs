//! Hands an accumulator to an inner loop or to a conditional, which would otherwise give a whole array to add to it.

use xlava_hlo::{BinaryOp, Computation, ComputationId, Instruction, InstructionId, InstructionMap, Module, Op};
use xlava_shape::Shape;

use super::{is_large_sum, is_sparse, is_zeros};
use crate::passes::loops::{element_index, elements_read};

/// Turns `total + result` into `result`, where the loop or conditional behind that can take `total` in.
pub(super) fn pass_accumulators_in(
    module: &mut Module,
    id: ComputationId,
    lacks_negative_zero: &mut InstructionMap<bool>,
) {
    let users = module[id].users();
    // The result that stands for each sum, and whether each instruction stands for one.
    let (mut replacements, mut accumulates) = (module[id].table(None), module[id].table(false));
    for sum in module[id].ids() {
        let it = &mut module[id][sum];
        it.operands.iter_mut().for_each(|operand| *operand = replacements[*operand].unwrap_or(*operand));
        if !is_large_sum(it) {
            continue;
        }
        for (total, term) in [(it.operands[0], it.operands[1]), (it.operands[1], it.operands[0])] {
            let scope = Scope { module, computation: &module[id], users: &users };
            if lacks_negative_zero[total]
                && !accumulates[term]
                && let Some(result) = scope.sparse_result(term)
                && result.arguments.iter().all(|&tuple| total < tuple)
            {
                result.take_in(module, id, total);
                replacements[sum] = Some(term);
                accumulates[term] = true;
                lacks_negative_zero[term] = true;
                break;
            }
        }
    }
    let root = module[id].root();
    module[id].set_root(replacements[root].unwrap_or(root));
}

struct Scope<'a> {
    module: &'a Module,
    computation: &'a Computation,
    users: &'a InstructionMap<Vec<InstructionId>>,
}

/// An element of the result of a loop or a conditional, which is a sum of small updates to zeros.
struct SparseResult {
    op: Op,
    element: usize,
    /// The tuple that starts the loop, or that of each branch.
    arguments: Vec<InstructionId>,
}

impl Scope<'_> {
    fn has_one_use(&self, id: InstructionId) -> bool {
        let &[user] = &self.users[id][..] else { return false };
        id != self.computation.root() && self.computation[user].operands.iter().filter(|&&it| it == id).count() == 1
    }

    /// Whether `id` is a `get-tuple-element`, and its one use is all that sees the element.
    fn is_sole_reader(&self, id: InstructionId) -> bool {
        let (it, tuple) = (&self.computation[id], self.computation[id].operands[0]);
        let reads_another = |user: &Instruction| matches!(user.op, Op::GetTupleElement(_)) && user.op != it.op;
        let others_differ = self.users[tuple].iter().all(|&user| user == id || reads_another(&self.computation[user]));
        self.has_one_use(id) && others_differ && tuple != self.computation.root()
    }

    fn sparse_result(&self, id: InstructionId) -> Option<SparseResult> {
        let Op::GetTupleElement(element) = self.computation[id].op else { return None };
        let control = &self.computation[self.computation[id].operands[0]];
        let arguments = match control.op {
            Op::While { .. } => &control.operands[..],
            Op::Conditional { .. } => &control.operands[1..],
            _ => return None,
        };
        let is_own_tuple = |&tuple: &InstructionId| self.computation[tuple].op == Op::Tuple && self.has_one_use(tuple);
        if !self.is_sole_reader(id) || !arguments.iter().all(is_own_tuple) {
            return None;
        }
        let is_sparse = match &control.op {
            &Op::While { condition, body, .. } => {
                is_zeros(self.computation, self.computation[arguments[0]].operands[element])
                    && !elements_read(&self.module[condition])?[element]
                    && self.within(body, element, |body, next| body.only_accumulates(next, element))
            }
            Op::Conditional { branches } => branches.iter().all(|&branch| {
                self.within(branch, element, |branch, it| is_zeros(branch.computation, it) || branch.is_sparse(it))
            }),
            _ => false,
        };
        is_sparse.then(|| SparseResult { op: control.op.clone(), element, arguments: arguments.to_vec() })
    }

    /// Applies `test` to an element of the result of `callee`.
    fn within(&self, callee: ComputationId, element: usize, test: impl Fn(&Scope, InstructionId) -> bool) -> bool {
        let computation = &self.module[callee];
        let root = &computation[computation.root()];
        let scope = Scope { module: self.module, computation, users: &computation.users() };
        root.op == Op::Tuple && elements_read(computation).is_some() && test(&scope, root.operands[element])
    }

    fn is_sparse(&self, id: InstructionId) -> bool {
        is_sparse(self.module, self.computation, id) || self.sparse_result(id).is_some()
    }

    /// Whether `sum` is an element of the state plus sparse terms, and nothing else sees that element or the sums.
    fn only_accumulates(&self, mut sum: InstructionId, element: usize) -> bool {
        while self.computation[sum].op == BinaryOp::Add.into() && self.has_one_use(sum) {
            sum = match self.computation[sum].operands[..] {
                [total, term] if self.is_sparse(term) => total,
                [term, total] if self.is_sparse(term) => total,
                _ => return false,
            };
        }
        element_index(self.computation, sum) == Some(element) && self.is_sole_reader(sum)
    }
}

impl SparseResult {
    /// Makes the result greater by `total`, which is in the computation `caller`.
    fn take_in(&self, module: &mut Module, caller: ComputationId, total: InstructionId) {
        let Op::Conditional { branches } = &self.op else {
            module[caller][self.arguments[0]].operands[self.element] = total;
            return;
        };
        for (&branch, &argument) in branches.iter().zip(&self.arguments) {
            module[caller][argument].operands.push(total);
            let shapes = module[caller][argument].operands.iter().map(|&operand| module[caller][operand].shape.clone());
            let arguments = Shape::tuple(shapes);
            module[caller][argument].shape = arguments.clone();
            module[branch] = with_added_argument(&module[branch], arguments, self.element);
        }
    }
}

/// `branch` with a parameter of `arguments`, whose last is added to an `element` of the result.
fn with_added_argument(branch: &Computation, arguments: Shape, element: usize) -> Computation {
    let shapes = arguments.as_tuple().expect("a branch takes a tuple");
    let (last, shape) = (shapes.len() - 1, shapes[shapes.len() - 1].clone());
    // The accumulator comes first, so that a loop or a conditional within can take it in turn.
    let mut new = Computation::new(&branch.name);
    let parameter = new.push(Instruction::new(Op::Parameter(0), [], arguments));
    let total = new.push(Instruction::new(Op::GetTupleElement(last), [parameter], shape.clone()));
    let mut copies = InstructionMap::default();
    for (id, it) in branch.iter() {
        let mut copy = it.clone();
        copy.operands.iter_mut().for_each(|operand| *operand = copies[*operand]);
        if id == branch.root() {
            let sum = Instruction::new(BinaryOp::Add.into(), [total, copy.operands[element]], shape.clone());
            copy.operands[element] = if is_zeros(branch, it.operands[element]) { total } else { new.push(sum) };
        }
        copies.push(if it.op == Op::Parameter(0) { parameter } else { new.push(copy) });
    }
    new.set_root(copies[branch.root()]);
    new
}
