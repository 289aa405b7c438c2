//! The file format, on a program that has one of everything.

use xlava_program::{
    Access, Alias, AliasKind, Allocation, Error, Kernel, MAX_NESTING, Parameter, Program, Selector, Sequence,
    Signature, Source, Thunk, ThunkKind, Trips, Value,
};
use xlava_shape::{ArrayShape, ElementType, Shape};
use xlava_target::{Features, MatrixInput, Quirks, Target};

/// What the first release wrote for [`everything`]. Never write it again: add a file for what is new.
const VERSION_1: &[u8] = include_bytes!("everything-v1.xlava");

/// Workgroups of 256, which share a `vec4[2048]`.
fn declarations() -> Vec<u32> {
    let instructions: [&[u32]; 8] = [
        &[16, 1, 17, 256, 1, 1],
        &[21, 2, 32, 0],
        &[22, 3, 32],
        &[23, 4, 3, 4],
        &[43, 2, 5, 2048],
        &[28, 6, 4, 5],
        &[32, 7, 4, 6],
        &[59, 7, 8, 4],
    ];
    let encode = |words: &[u32]| [&[(words.len() as u32) << 16 | words[0]], &words[1..]].concat();
    [vec![0x0723_0203, 0x1_0500, 0, 9, 0], instructions.map(encode).concat()].concat()
}

fn everything() -> Program {
    let matrix = Shape::from(ArrayShape::new(ElementType::BF16, [2, 4]).with_layout(&[0, 1]).unwrap());
    let nested = Shape::tuple([matrix.clone(), Shape::tuple([Shape::Token, Shape::tuple([])])]);
    let three = Shape::tuple([matrix.clone(), matrix.clone(), matrix]);
    let parameters = [Parameter::new("état['w']", nested.clone()), Parameter::new("state", three.clone())];
    let mut signature = Signature::new(parameters, three);
    for (leaf, kind) in [AliasKind::May, AliasKind::Must, AliasKind::Donor].into_iter().enumerate() {
        signature.aliases.push(Alias { result_leaf: leaf, parameter: 1, parameter_leaf: 2 - leaf, kind });
    }
    let mut program = Program::new("everything", signature);
    let mut workarounds = Quirks::default();
    (workarounds.loop_budget, workarounds.folds_float_zero) = (Some(65_535), true);
    (program.target, program.workarounds) = ("portable".into(), Some(workarounds));
    let input = program.allocate(Allocation::parameter(0, 0, 16));
    let constant = program.allocate(Allocation::constant(*b"sixteen bytes..."));
    let [output, ..] = [0, 1, 2].map(|leaf| program.allocate(Allocation::result(leaf, 16)));
    let arena = program.allocate(Allocation::temporary(1 << 33));
    let part = |size| arena.part(1 << 32, size);
    let features = Features::default().with("shaderInt64").and_then(|it| it.with("shaderFloat64")).unwrap();
    let kernel = Kernel::new("kernel", declarations()).with_features(features).with_subgroup_size(Some(8));
    let (kernel, value) = (program.add_kernel(kernel), Value::new(nested, [part(16), part(0)]));

    let fill = |pattern| Sequence::serial([Thunk::new("fill", ThunkKind::Fill { pattern, destination: part(5) })]);
    let arguments = vec![(input, Access::Read), (output, Access::Write)];
    let kinds = [
        ThunkKind::Kernel { kernel, arguments, workgroups: [3, 2, 1], work: 1 << 40 },
        ThunkKind::Copy { source: constant, destination: output },
        ThunkKind::HostCopy { bytes: [1, 2, 3].into(), destination: part(3) },
        ThunkKind::Sequence(fill(1)),
        ThunkKind::While { trips: Trips::Known(7), body: fill(2) },
        ThunkKind::While { trips: Trips::While { condition: fill(3), predicate: part(1) }, body: fill(4) },
        ThunkKind::Conditional { selector: Selector::Predicate(part(1)), branches: vec![fill(5), Sequence::default()] },
        ThunkKind::Conditional { selector: Selector::Index(part(4)), branches: vec![fill(6)] },
        ThunkKind::CustomCall {
            target: "mine".into(),
            operands: vec![value.clone()],
            result: value.clone(),
            opaque: [0, 255].into(),
        },
        ThunkKind::Infeed(value.clone()),
        ThunkKind::Outfeed(value.clone()),
        ThunkKind::Send { channel: 1, value: value.clone() },
        ThunkKind::Receive { channel: u64::MAX, value },
        ThunkKind::ReplicaId(part(4)),
        ThunkKind::PartitionId(part(4)),
        ThunkKind::Seed(part(8)),
    ];
    let thunk = |kind: ThunkKind| Thunk::new(kind.name(), kind).with_source(Source::new("jit(f)/add", "model.py", 12));
    program.body = Sequence::serial(kinds.map(thunk));
    program
}

/// The names that a file may hold, and the forms that [`everything`] lacks. Its file is never written again either.
fn vocabulary() -> Program {
    let types = "pred s2 s4 s8 s16 s32 s64 u2 u4 u8 u16 u32 u64 f4e2m1fn f8e3m4 f8e4m3 f8e4m3fn f8e4m3fnuz \
        f8e4m3b11fnuz f8e5m2 f8e5m2fnuz f8e8m0fnu f16 bf16 f32 f64 c64 c128";
    let parameter = |name| Parameter::new(name, Shape::array(ElementType::from_name(name).unwrap(), [3]));
    let mut program = Program::new("vocabulary", Signature::new(types.split(' ').map(parameter), Shape::tuple([])));
    let mut features = Features::default();
    (features.int64, features.float16, features.float64) = (true, true, true);
    (features.storage8, features.storage16) = (true, true);
    (features.preserve_specials32, features.preserve_specials64) = (true, true);
    for (input, sizes) in [
        (MatrixInput::F16, [[16, 16, 16], [8, 16, 16], [8, 8, 16], [8, 8, 8]]),
        (MatrixInput::S8, [[16, 16, 32], [16, 16, 16], [8, 16, 32], [8, 8, 8]]),
    ] {
        features.matrices = sizes.into_iter().fold(features.matrices, |units, size| units.with(input, size));
    }
    program.add_kernel(Kernel::new("kernel", declarations()).with_features(features));
    let [predicate, other] = [1, 4].map(|size| program.allocate(Allocation::temporary(size)));
    let fill = |destination| Thunk::new("fill", ThunkKind::Fill { pattern: 0, destination });
    let trips = Trips::Guarded { condition: Sequence { levels: vec![vec![fill(predicate), fill(other)]] }, predicate };
    program.body = Sequence::serial([Thunk::new("guarded", ThunkKind::While { trips, body: Sequence::default() })]);
    program
}

#[test]
fn a_program_survives_and_the_first_version_still_opens() {
    assert_eq!(Program::from_bytes(&everything().to_bytes()), Ok(everything()));
    assert_eq!(Program::from_bytes(VERSION_1), Ok(everything()));
    assert_eq!(Program::from_bytes(&vocabulary().to_bytes()), Ok(vocabulary()));
    assert_eq!(Program::from_bytes(include_bytes!("vocabulary-v1.xlava")), Ok(vocabulary()));
}

#[test]
fn tuples_are_valid_only_as_deep_as_a_file_can_hold_them() {
    let nested = |depth| {
        let shape = (0..depth).fold(Shape::Token, |inner, _| Shape::tuple([inner]));
        Program::new("deep", Signature::new([Parameter::new("x", shape)], Shape::tuple([])))
    };
    let deepest = nested(2 * MAX_NESTING);
    assert_eq!(Program::from_bytes(&deepest.to_bytes()), Ok(deepest));
    assert!(matches!(nested(2 * MAX_NESTING + 1).validate(), Err(Error::Signature(_))));
}

#[test]
fn the_deepest_valid_program_survives() {
    let mut program = Program::new("deep", Signature::new([], Shape::tuple([])));
    for _ in 0..MAX_NESTING {
        program.body = Sequence::serial([Thunk::new("nest", ThunkKind::Sequence(program.body))]);
    }
    assert_eq!(Program::from_bytes(&program.to_bytes()), Ok(program));
}

#[test]
fn every_cut_and_changed_byte_is_refused() {
    for position in 0..VERSION_1.len() {
        let mut changed = VERSION_1.to_vec();
        changed[position] ^= 1 << (position % 8);
        assert!(Program::from_bytes(&changed).is_err() && Program::from_bytes(&VERSION_1[..position]).is_err());
    }
    let message = |bytes: &[u8]| Program::from_bytes(bytes).unwrap_err().to_string();
    assert!(message(&[&VERSION_1[..6], &VERSION_1[7..]].concat()).contains("line endings"));
    assert!(message(&[&VERSION_1[..8], &[2], &VERSION_1[9..]].concat()).ends_with("it uses version 2 of the format"));
    assert_eq!(Program::from_bytes(b"HloModule m"), Err(Error::NotAProgram));
}

fn with_payload(payload: &[u8]) -> Vec<u8> {
    [&VERSION_1[..12], &crc32fast::hash(payload).to_le_bytes(), &(payload.len() as u64).to_le_bytes(), payload].concat()
}

#[test]
fn an_unknown_field_is_skipped() {
    let field_100 = b"\xa2\x06\x05later";
    assert_eq!(Program::from_bytes(&with_payload(&[&VERSION_1[24..], field_100].concat())), Ok(everything()));
}

#[test]
fn damage_under_a_right_checksum_gives_an_error_or_a_valid_program() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let mut payload = VERSION_1[24..].to_vec();
        let position = rng.usize(..payload.len());
        payload[position] = rng.u8(..);
        if let Ok(program) = Program::from_bytes(&with_payload(&payload)) {
            program.validate().unwrap();
            program.missing_from(&Target::named("portable").unwrap());
        }
    }
}

#[test]
fn what_a_device_lacks_is_named() {
    let missing = |program: &Program, device| program.missing_from(&Target::named(device).unwrap());
    let sizes = ["256 invocations in a workgroup (it has 128)", "32768 bytes of shared memory (it has 16384)"];
    assert_eq!(missing(&everything(), "portable"), [["shaderInt64", "shaderFloat64"], sizes].concat());
    assert!(missing(&everything(), "lavapipe-22").is_empty());
    let unwary = everything().with_target(&Target::named("nvidia").unwrap());
    let faults = ["loops of more than 65535 iterations", "exact arithmetic with a constant zero"];
    assert_eq!(missing(&unwary, "lavapipe-22"), faults);
}

#[test]
fn each_workaround_survives_a_file_and_is_checked() {
    type TurnOn = fn(&mut Quirks);
    let faults: [(TurnOn, &str); 4] = [
        (|quirks| quirks.loop_budget = Some(9), "loops of more than 9"),
        (|quirks| quirks.folds_float_zero = true, "constant zero"),
        (|quirks| quirks.crashes_on_joins = true, "join two words"),
        (|quirks| quirks.rounds_ties_away = true, "ties to even"),
    ];
    let sound = Target::named("lavapipe").unwrap();
    let stored_for = |target: &Target| Program::from_bytes(&everything().with_target(target).to_bytes()).unwrap();
    for (turn_on, words) in faults {
        let mut faulty = sound.clone();
        turn_on(&mut faulty.quirks);
        assert_eq!(stored_for(&faulty).workarounds, Some(faulty.quirks));
        assert_eq!(stored_for(&faulty).missing_from(&faulty), [""; 0]);
        let missing = stored_for(&sound).missing_from(&faulty);
        assert!(missing.len() == 1 && missing[0].contains(words), "{missing:?}");
    }
}
