//! Takes out of a loop whatever does not have to be in it.

use xlava_hlo::{Computation, ComputationId, Instruction, InstructionId, InstructionMap, Op};
use xlava_shape::Shape;

use super::graph::{Graph, Node};
use super::trip_count::trip_count;

#[derive(Clone, Copy)]
pub(super) struct Loop {
    pub(super) condition: ComputationId,
    pub(super) body: ComputationId,
    pub(super) trip_count: Option<u64>,
}

/// A better form of the loop, if there is one. `used` marks the elements of its result that are read.
pub(super) fn improve(graph: &mut Graph<'_>, old: Loop, state: Node, used: &[bool]) -> Option<Node> {
    let [condition, body] = [old.condition, old.body].map(|id| graph.context.module[id].clone());
    if !graph[state].shape.is_tuple() || body[body.root()].op != Op::Tuple {
        return None;
    }
    let (tested, _) = (elements_read(&condition)?, elements_read(&body)?);
    let inits = graph.elements(state);

    // A known trip count lets the runtime skip the condition.
    let is_pure = !condition.instructions().iter().any(|it| (graph.context.has_side_effect)(&it.op));
    let trips = is_pure.then(|| old.trip_count.or_else(|| trip_count(graph, &condition, &body, state))).flatten();
    match trips {
        Some(0) => return Some(state),
        Some(1) => return Some(graph.inline(&body, state)),
        _ => {}
    }

    let plan = Plan::new(graph, &body, &inits, used, &tested);
    let forwards = (0..inits.len()).any(|index| used[index] && plan.unchanged[index]);
    if plan.kept.len() == inits.len() && plan.hoisted.is_empty() && !forwards && trips == old.trip_count {
        return None;
    }
    Some(plan.apply(graph, &condition, &body, &inits, trips))
}

/// Which elements of its tuple parameter a computation reads, unless it uses the tuple whole.
pub(super) fn elements_read(computation: &Computation) -> Option<Vec<bool>> {
    let parameter = computation.parameters()[0];
    let mut read = vec![false; computation[parameter].shape.as_tuple()?.len()];
    for (id, _) in computation.iter().filter(|(_, instruction)| instruction.operands.contains(&parameter)) {
        read[element_index(computation, id)?] = true;
    }
    (computation.root() != parameter).then_some(read)
}

/// The element of the tuple parameter that an instruction is, if it is one.
pub(crate) fn element_index(computation: &Computation, id: InstructionId) -> Option<usize> {
    match computation[id].op {
        Op::GetTupleElement(index) if computation[id].operands[0] == computation.parameters()[0] => Some(index),
        _ => None,
    }
}

/// What becomes of each element of the state.
struct Plan {
    unchanged: Vec<bool>,
    /// Unchanged constants, which the body and the condition make for themselves.
    sunk: Vec<Option<Vec<Instruction>>>,
    /// The elements that stay.
    kept: Vec<usize>,
    /// The body's instructions that are the same on every trip.
    invariant: InstructionMap<bool>,
    /// Those of them that are computed before the loop, and follow the kept elements in the state.
    hoisted: Vec<InstructionId>,
}

impl Plan {
    fn new(graph: &Graph<'_>, body: &Computation, inits: &[Node], used: &[bool], tested: &[bool]) -> Self {
        let next = &body[body.root()].operands;
        let unchanged: Vec<_> = (0..next.len()).map(|index| element_index(body, next[index]) == Some(index)).collect();
        let sunk: Vec<_> =
            (0..next.len()).map(|index| graph.recipe(inits[index]).filter(|_| unchanged[index])).collect();
        let (invariant, worth_hoisting) = invariants(graph, body, &unchanged);

        // An element is needed if the condition, a side effect, or an element that is needed depends on it.
        let mut needed: Vec<_> =
            (0..next.len()).map(|index| tested[index] || used[index] && !unchanged[index]).collect();
        let effects = body.ids().filter(|&id| (graph.context.has_side_effect)(&body[id].op));
        let mut stack: Vec<_> =
            (0..next.len()).filter(|&index| needed[index]).map(|index| next[index]).chain(effects).collect();
        let (mut seen, mut hoisted) = (body.table(false), Vec::new());
        while let Some(id) = stack.pop() {
            if std::mem::replace(&mut seen[id], true) {
                continue;
            } else if let Some(index) = element_index(body, id) {
                needed[index] = true;
                stack.push(next[index]);
            } else if worth_hoisting[id] {
                hoisted.push(id);
            } else {
                stack.extend(&body[id].operands);
            }
        }
        hoisted.sort_unstable();
        let kept = (0..next.len()).filter(|&index| needed[index] && sunk[index].is_none()).collect();
        Self { unchanged, sunk, kept, invariant, hoisted }
    }

    fn apply(
        &self,
        graph: &mut Graph<'_>,
        condition: &Computation,
        body: &Computation,
        inits: &[Node],
        trips: Option<u64>,
    ) -> Node {
        let mut state: Vec<_> = self.kept.iter().map(|&index| inits[index]).collect();
        if !self.hoisted.is_empty() {
            // Instructions that vary get a node that nothing will use.
            let outside = graph.copy(body, |_, id, _| match element_index(body, id) {
                Some(index) => Some(inits[index]),
                None => (!self.invariant[id]).then_some(inits[0]),
            });
            state.extend(self.hoisted.iter().map(|&id| outside[id]));
        }
        let shape = graph.shape_of_tuple(&state);

        let mut inner = Graph::new(graph.context, &condition.name);
        let (old_state, _) = narrow_parameter(&mut inner, condition, &shape, &self.kept, &self.sunk);
        let root = inner.inline(condition, old_state);
        let condition = inner.finish(root);

        let mut inner = Graph::new(graph.context, &body.name);
        let (old_state, carried) = narrow_parameter(&mut inner, body, &shape, &self.kept, &self.sunk);
        let nodes = inner.copy(body, |_, id, _| match self.hoisted.binary_search(&id) {
            Ok(position) => Some(carried[position]),
            Err(_) => (id == body.parameters()[0]).then_some(old_state),
        });
        let next = self.kept.iter().map(|&index| nodes[body[body.root()].operands[index]]).chain(carried);
        let root = inner.tuple(&next.collect::<Vec<_>>());
        let body = inner.finish(root);

        let [condition, body] = [condition, body].map(|computation| graph.context.module.add(computation));
        let state = graph.tuple(&state);
        let finished = graph.add(Op::While { condition, body, trip_count: trips }, &[state], shape);
        // An element that was dropped is either unchanged or unused, so its initial value will do.
        let mut results = inits.to_vec();
        for (&index, element) in self.kept.iter().zip(graph.elements(finished)) {
            if !self.unchanged[index] {
                results[index] = element;
            }
        }
        graph.tuple(&results)
    }
}

/// Adds a tuple parameter of `shape` that starts with the `kept` elements of the parameter of `old`. Gives a stand-in
/// for that old parameter, in which other elements follow their recipes or are placeholders, and the rest of the new.
pub(super) fn narrow_parameter(
    graph: &mut Graph<'_>,
    old: &Computation,
    shape: &Shape,
    kept: &[usize],
    recipes: &[Option<Vec<Instruction>>],
) -> (Node, Vec<Node>) {
    let parameter = graph.add(Op::Parameter(0), &[], shape.clone());
    let mut elements = graph.elements(parameter);
    let rest = elements.split_off(kept.len());
    let shapes = old[old.parameters()[0]].shape.as_tuple().unwrap_or_default();
    let stand_in = |(index, shape)| match (kept.binary_search(&index), &recipes[index]) {
        (Ok(position), _) => elements[position],
        (_, Some(recipe)) => graph.follow(recipe),
        _ => graph.placeholder(shape),
    };
    let stand_ins: Vec<_> = shapes.iter().enumerate().map(stand_in).collect();
    (graph.tuple(&stand_ins), rest)
}

/// The instructions that are the same on every trip, and those of them that are worth a place in the state.
fn invariants(
    graph: &Graph<'_>,
    body: &Computation,
    unchanged: &[bool],
) -> (InstructionMap<bool>, InstructionMap<bool>) {
    let (mut invariant, mut worthwhile) = (body.table(false), body.table(false));
    // The largest array in the state that each instruction is computed from.
    let mut source_bytes = body.table(0);
    for (id, instruction) in body.iter() {
        let Instruction { op, operands, shape, .. } = instruction;
        if let Some(index) = element_index(body, id) {
            (invariant[id], source_bytes[id]) = (unchanged[index], shape.byte_size());
            continue;
        }
        // The loop may make no trips, so only what is certain to be harmless can run before it.
        let is_pinned = matches!(op, Op::Parameter(_) | Op::While { .. } | Op::Conditional { .. } | Op::CustomCall(_))
            || matches!(op, Op::OptBarrier | Op::AddDependency)
            || (graph.context.has_side_effect)(op);
        invariant[id] = !is_pinned && operands.iter().all(|&operand| invariant[operand]);
        source_bytes[id] = operands.iter().map(|&operand| source_bytes[operand]).max().unwrap_or(0);
        let is_free = matches!(op, Op::Broadcast { .. } | Op::Reshape | Op::Bitcast | Op::Slice(_));
        let is_no_larger = shape.as_array().is_some_and(|array| (1..=source_bytes[id]).contains(&array.byte_size()));
        worthwhile[id] = invariant[id] && !is_free && is_no_larger;
    }
    (invariant, worthwhile)
}
