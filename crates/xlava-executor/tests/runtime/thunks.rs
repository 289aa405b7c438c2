//! Thunks that compute and move bytes, and what loading and executing refuse.

use xlava_executor::{CustomCall, Device, DeviceOptions, Error, Executor, Options, RunOptions, RuntimeError};
use xlava_program::{Allocation, Sequence, Thunk, ThunkKind, Value};
use xlava_shape::{Code, ElementType, Literal, Shape};

use crate::assembler::*;

fn guarded() -> Executor {
    open(DeviceOptions::default().guards(true))
}

#[test]
fn kernels_run_level_by_level_in_any_order_within_one() {
    let device = Device::open(&DeviceOptions::default().guards(true)).unwrap();
    for seed in 0..3 {
        let executor = Executor::with_options(device.clone(), &Options::default().shuffle_levels(seed));
        let mut asm = Assembler::new([vector(100), vector(100)], vector(100));
        let (a, b, result, arena) = (asm.parameter(0, 0), asm.parameter(1, 0), asm.result(0), asm.temporary(200));
        let (sum, product) = (arena.part(0, 400), arena.part(400, 400));
        let first = Sequence { levels: vec![vec![asm.add(a, b, sum), asm.multiply(a, b, product)]] };
        let body = [Thunk::new("both", ThunkKind::Sequence(first)), asm.add(sum, product, result)];
        let (a, b) = (upload(&executor, &Vec::from_iter(0..100)), upload(&executor, &[3; 100]));
        assert_eq!(
            read_all(&start(&asm.load(&executor, body), [&a, &b])),
            [Vec::from_iter((0..100).map(|i| 4 * i + 3))]
        );
    }
}

#[test]
fn shuffling_really_changes_the_order() {
    let device = Device::open(&DeviceOptions::default()).unwrap();
    let order = |options: Options| {
        let executor = Executor::with_options(device.clone(), &options);
        let mut asm = Assembler::new([], Shape::tuple([]));
        let call = |number| custom_call("note", vec![], Value::new(Shape::tuple([]), []), &[number]);
        asm.program.body.levels.push((0..8).map(call).collect());
        let (note, notes) = std::sync::mpsc::channel();
        executor.register("note", CustomCall::closure(move |call| Ok(note.send(call.opaque[0])?))).unwrap();
        start(&executor.load(asm.program).unwrap(), []).wait().unwrap();
        notes.try_iter().collect::<Vec<_>>()
    };
    assert_eq!(order(Options::default()), Vec::from_iter(0..8));
    assert_ne!(order(Options::default().shuffle_levels(1)), Vec::from_iter(0..8));
}

#[test]
fn copies_and_fills_touch_exactly_their_bytes() {
    const SIZE: usize = 400_001;
    let mut rng = fastrand::Rng::with_seed(2);
    for executor in [guarded(), open(DeviceOptions::default().guards(true).force_staging(true))] {
        let bytes = Shape::array(ElementType::U8, [SIZE]);
        let mut asm = Assembler::new([bytes.clone()], bytes);
        let (x, y) = (asm.parameter(0, 0), asm.result(0));
        let input: Vec<u8> = (0..SIZE).map(|_| rng.u8(..)).collect();
        let (mut model, mut body) = (input.clone(), vec![copy(x, y)]);
        // Large ranges first, so that the small ones stay to be seen.
        for sizes in [(6, 300_000..SIZE), (6, 70_000..150_000), (600, 0..40)]
            .into_iter()
            .flat_map(|(count, sizes)| vec![sizes; count])
        {
            let size = rng.usize(sizes);
            let mut place = || [0, SIZE - size, rng.usize(..=SIZE - size)][rng.usize(..12).min(2)];
            let (from, to) = (place(), place());
            let (destination, target) = (y.part(to as u64, size as u64), &mut model[to..to + size]);
            target.copy_from_slice(&input[from..from + size]);
            body.push(match rng.u8(..8) {
                0 => Thunk::new("host", ThunkKind::HostCopy { bytes: target[..].into(), destination }),
                1 | 2 => {
                    let pattern = rng.u32(..);
                    target.iter_mut().zip(pattern.to_le_bytes().iter().cycle()).for_each(|(to, from)| *to = *from);
                    fill(pattern, destination)
                }
                _ => copy(x.part(from as u64, size as u64), destination),
            });
        }
        let input = executor.upload(&Literal::from_slice([SIZE], &input).unwrap()).unwrap();
        let output = start(&asm.load(&executor, body), [&input]).results()[0].to_literal().unwrap();
        assert_eq!(output.bytes().iter().zip(&model).position(|(got, wanted)| got != wanted), None);
    }
}

#[test]
fn ids_and_the_seed_come_from_the_options() {
    let executor = guarded();
    let mut asm = Assembler::new([], Shape::tuple([vector(1), vector(1), vector(2)]));
    let kinds =
        [ThunkKind::ReplicaId(asm.result(0)), ThunkKind::PartitionId(asm.result(1)), ThunkKind::Seed(asm.result(2))];
    let executable = asm.load(&executor, kinds.map(|kind| Thunk::new("value", kind)));
    let run = |options| read_all(&executable.execute_without_arguments(&options).unwrap());
    assert_eq!(
        run(RunOptions::default().replica_id(3).partition_id(5).seed(7 << 32 | 9)),
        [vec![3], vec![5], vec![9, 7]]
    );
    assert_eq!(run(RunOptions::default().seed(1)), [vec![0], vec![0], vec![1, 0]]);
    assert_ne!(run(RunOptions::default()), run(RunOptions::default()));
}

#[test]
fn guards_catch_an_overrun_and_poison_shows_an_unwritten_result() {
    let executor = guarded();
    let run = |count| {
        let mut asm = Assembler::new([], vector(4));
        let (ones, result) = (asm.constant(&[1; 8]), asm.result(0));
        let add = asm.arithmetic("add", [0, count], ones, ones, result);
        start(&asm.load(&executor, [add]), [])
    };
    assert_eq!(read_all(&run(3)), [[2, 2, 2, !0]]);
    assert_eq!(run(5).wait().unwrap_err().to_string(), "`test` wrote outside a1 (result leaf 0, 16 bytes)");
}

#[test]
fn wrong_arguments_name_the_parameter_and_both_shapes() {
    let executor = guarded();
    let mut asm = Assembler::new([vector(1), Shape::tuple([Shape::Token, vector(2)])], vector(0));
    asm.result(0);
    let executable = asm.load(&executor, []);
    let (one, two, token) = (upload(&executor, &[1]), upload(&executor, &[1, 2]), executor.token().unwrap());
    let refusal = |arguments: &[_]| {
        let error = executable.execute(arguments.iter().copied(), &RunOptions::default()).unwrap_err().error;
        assert_eq!(error.code(), Code::InvalidArgument);
        error.to_string()
    };
    assert_eq!(refusal(&[&one]), "`test` takes 3 arrays, but got 1");
    assert_eq!(refusal(&[&one, &token, &one]), "parameter 1 (`b`) at index {1} must be u32[2], but got u32[1]");
    let foreign = upload(&guarded(), &[1]);
    assert_eq!(refusal(&[&foreign, &token, &two]), "parameter 0 (`a`) got a buffer of another executor");
    assert_eq!(read_all(&start(&executable, [&one, &token, &two])), [[0; 0]]);
}

#[test]
fn loading_refuses_an_invalid_program_and_an_impossible_grid() {
    let executor = guarded();
    let mut asm = Assembler::new([], vector(4));
    let (ones, result) = (asm.constant(&[1; 4]), asm.result(0));
    let mut huge = asm.add(ones, ones, result);
    if let ThunkKind::Kernel { workgroups, .. } = &mut huge.kind {
        workgroups[1] = u32::MAX;
    }
    let mut program = asm.finish([huge]);
    assert!(
        executor.load(program.clone()).unwrap_err().to_string().starts_with("in `add`: [1, 4294967295, 1] workgroups")
    );
    program.allocate(Allocation::result(1, 4));
    assert!(matches!(executor.load(program), Err(Error::Runtime(RuntimeError::Program(_)))));
}

#[test]
fn a_kernel_loads_just_where_its_features_are() {
    let executor = guarded();
    let mut program = Assembler::new([], Shape::tuple([])).finish([]);
    program.kernels[0].features.float64 = true;
    let refusal = executor.load(program).err().map(|error| error.to_string());
    let expected = format!(
        "`test` needs what {} lacks: shaderFloat64; compile it for this device or for the `portable` target",
        executor.device().info().name
    );
    assert_eq!(refusal, (!executor.device().target().features.float64).then_some(expected));
}

#[test]
fn loading_checks_the_limits_of_the_device_and_asks_it_to_keep_nans() {
    let executor = guarded();
    let mut program = Assembler::new([], Shape::tuple([])).finish([]);
    let mut words = program.kernels[0].spirv.to_vec();
    program.workarounds = Some(executor.device().target().quirks);
    let loaded = executor.load(program.clone()).unwrap();
    let can_ask = executor.device().target().features.preserve_specials32;
    assert_eq!(loaded.program().kernels[0].features.preserve_specials32, can_ask);

    let local_size = words.windows(4).position(|operands| operands == [17, 64, 1, 1]).unwrap();
    words[local_size + 1] = 1 << 20;
    program.kernels[0].spirv = words.into();
    let error = executor.load(program).unwrap_err();
    assert!(matches!(error, Error::Runtime(RuntimeError::Unfit { .. })), "{error}");
}

#[test]
fn pieces_make_up_an_array_of_just_their_size() {
    let (executor, shape) = (guarded(), xlava_shape::ArrayShape::new(ElementType::U8, [5]));
    let upload = |pieces: &[&[u8]]| executor.upload_pieces(&shape, pieces.iter().map(Ok::<_, Error>));
    let whole = upload(&[b"ab", b"", b"cde"]).unwrap();
    assert_eq!(whole.to_vec::<u8>().unwrap(), b"abcde");
    for error in [upload(&[b"abcd"]).err(), upload(&[b"abc", b"def"]).err(), whole.to_vec::<i8>().err()] {
        assert_eq!(error.unwrap().code(), Code::InvalidArgument);
    }
}
