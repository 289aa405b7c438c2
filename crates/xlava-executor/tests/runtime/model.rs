//! Random handle operations under a tight limit, against the same on the host.

use std::cell::Cell;
use std::rc::Rc;

use fastrand::Rng;
use xlava_executor::{
    Chain, DeviceOptions, Error, ExecuteOptions, Handle, Handles, ProgramHandle, RunOptions, TupleInput,
};
use xlava_program::AliasKind;
use xlava_shape::{Literal, ShapeIndex, ShapeTree};

use crate::assembler::*;

const LENGTH: usize = 256;

/// Each leaf is a vector of one repeated number.
type Model = ShapeTree<Rc<Cell<u32>>>;

fn value_of(model: &Model) -> ShapeTree<Literal> {
    model.as_ref().map(|cell| literal(&[cell.get(); LENGTH]))
}

fn fresh(number: u32) -> Model {
    Model::Leaf(Rc::new(Cell::new(number)))
}

struct World {
    handles: Handles,
    adders: [(Option<AliasKind>, ProgramHandle); 3],
    live: Vec<(Handle, Model)>,
    rng: Rng,
}

impl World {
    fn pick(&mut self) -> (Handle, Model) {
        self.live[self.rng.usize(..self.live.len())].clone()
    }

    fn pick_leaf(&mut self) -> (Handle, ShapeIndex, Rc<Cell<u32>>) {
        let (handle, model) = self.pick();
        let indices = value_of(&model).shape().indexed_leaves().into_iter().map(|(index, _)| index).collect::<Vec<_>>();
        let index = self.rng.choice(indices).unwrap();
        let cell = model.get(&index).unwrap().as_leaf().unwrap().clone();
        (handle, index, cell)
    }

    /// A new handle for some leaf.
    fn pick_array(&mut self) -> (Handle, Rc<Cell<u32>>) {
        let (parent, index, cell) = self.pick_leaf();
        let release = self.live.len() > 2 && self.rng.bool();
        let take = if release { Handles::sub_tuple_and_release } else { Handles::sub_tuple };
        let handle = take(&self.handles, parent, &index).unwrap();
        self.forget(parent, release);
        (handle, cell)
    }

    fn forget(&mut self, handle: Handle, released: bool) {
        self.live.retain(|(other, _)| !released || *other != handle);
        assert_eq!(self.handles.shape(handle).is_err(), released);
    }

    fn step(&mut self) {
        let operation = match self.live.len() {
            ..4 => 0,
            30.. => 1,
            _ => self.rng.u8(..12),
        };
        match operation {
            0 | 2 | 3 => {
                let leaves: Vec<_> = (0..self.rng.u8(1..4)).map(|_| fresh(self.rng.u32(..))).collect();
                let model = Model::Tuple(leaves);
                self.live.push((self.handles.allocate(&value_of(&model)).unwrap(), model));
            }
            1 => {
                let (handle, model) = self.pick();
                assert_eq!(self.handles.read_and_release(handle).unwrap(), value_of(&model));
                self.forget(handle, true);
            }
            4 => {
                let (handle, model) = self.pick();
                model.leaves().for_each(|cell| cell.set(self.rng.u32(..)));
                self.handles.write(handle, &value_of(&model)).unwrap();
            }
            5 => self.make_tuple(),
            6 => {
                let ((handle, index, _), (source, source_index, cell)) = (self.pick_leaf(), self.pick_leaf());
                self.handles.alias_buffer_from(handle, &index, source, &source_index).unwrap();
                let (_, model) = self.live.iter_mut().find(|(other, _)| *other == handle).unwrap();
                *model.get_mut(&index).unwrap() = Model::Leaf(cell);
            }
            7 => self.chain(),
            8 if self.rng.bool() => self.handles.executor().compact().unwrap(),
            _ => self.execute(),
        }
        let (handle, model) = self.pick();
        assert_eq!(self.handles.read(handle).unwrap(), value_of(&model));
    }

    fn make_tuple(&mut self) {
        let ((a, first), (b, second), release) = (self.pick(), self.pick(), self.rng.bool());
        if first.leaves().chain(second.leaves()).count() > 8 {
            return;
        }
        let inputs = [TupleInput::Keep(a), if release { TupleInput::Release(b) } else { TupleInput::Keep(b) }];
        let made = self.handles.make_tuple(&ShapeTree::tuple(inputs.map(ShapeTree::Leaf)));
        assert_eq!(made.is_err(), release && a == b);
        self.forget(b, release && a != b);
        self.live.extend(made.map(|handle| (handle, Model::tuple([first, second]))));
    }

    fn execute(&mut self) {
        let ((a, first), (b, second)) = (self.pick_array(), self.pick_array());
        let ((alias, program), release) = (self.rng.choice(self.adders).unwrap(), self.rng.bool());
        let outcome = self.handles.execute(program, &[a, b], &ExecuteOptions::default().release_inputs(release));
        let (sum, in_place) = (first.get().wrapping_add(second.get()), alias == Some(AliasKind::May));
        let refused = in_place && Rc::ptr_eq(&first, &second);
        if refused {
            assert!(matches!(outcome, Err(Error::DonatedTwice { .. })));
        } else {
            let cell = if in_place { first.clone() } else { Rc::default() };
            cell.set(sum);
            self.live.push((outcome.unwrap().handles[0], Model::Leaf(cell)));
        }
        for (handle, cell) in [(a, first), (b, second)] {
            self.live.push((handle, Model::Leaf(cell)));
            self.forget(handle, release && !refused);
        }
    }

    fn chain(&mut self) {
        let ((handle, index, cell), mut chain) = (self.pick_leaf(), Chain::new());
        let x = index.iter().fold(chain.handle(handle), |link, &position| link.element(position));
        let times = self.rng.u32(2..6);
        let sum = (1..times).fold(x.clone(), |sum, _| chain.execute(self.adders[2].1, [sum, x.clone()]));
        chain.output(sum);
        let output = self.handles.execute_chain(&chain, &RunOptions::default()).unwrap()[0];
        self.live.push((output, fresh(cell.get().wrapping_mul(times))));
    }
}

#[test]
fn random_operations_agree_with_a_host_model_and_leak_nothing() {
    for seed in 0..4 {
        let executor = open(
            DeviceOptions::default().memory_limit(6 * 1024).force_staging(seed == 0).force_transfer_queue(seed == 1),
        );
        let handles = Handles::new(executor.clone());
        let kinds = [None, Some(AliasKind::May), Some(AliasKind::Donor)];
        let adders = kinds.map(|kind| (kind, handles.register(adder(&executor, LENGTH, kind)).unwrap()));
        let mut world = World { handles, adders, live: Vec::new(), rng: Rng::with_seed(seed) };
        (0..600).for_each(|_| world.step());

        for (handle, model) in &world.live {
            assert_eq!(world.handles.read_and_release(*handle).unwrap(), value_of(model), "seed {seed}");
        }
        adders.iter().for_each(|(_, program)| world.handles.release_program(*program).unwrap());
        executor.synchronize().unwrap();
        let memory = executor.memory_info();
        assert_eq!((memory.used, memory.swapped), (0, 0));
        assert!(executor.metrics()["swap_in"].calls > 100);
    }
}
