use xlava_vulkan::{
    Buffer, Command, Device, Entry, ErrorKind, Options, Pipeline, PipelineCache, Segment, Stream, Table,
};

use crate::open;

const DOUBLE: &[u8] = include_bytes!("../../examples/double.spv");

fn double(device: &Device) -> Pipeline {
    Pipeline::from_trusted_spirv(device, DOUBLE, device.target().limits.subgroup_size.filter(|&it| it <= 64)).unwrap()
}

fn floats(stream: &Stream, count: u64, value: f32) -> Buffer {
    let buffer = stream.device().allocate(4 * count).unwrap();
    stream.fill(&buffer, value.to_bits()).unwrap();
    buffer
}

#[test]
fn a_segment_replays_on_whichever_buffers_are_bound() {
    let device = open(Options::default());
    let (stream, pipeline) = (device.stream(), &double(&device));
    let table = Table::new(&device, [0, 1, 0].map(|buffer| Entry::Address { buffer, offset: 0 })).unwrap();
    let dispatch = |row| Command::Dispatch { pipeline, row, groups: [1; 3] };
    let commands = [Command::Timestamp, dispatch(0), Command::Barrier, dispatch(1), Command::Timestamp];
    let segment = Segment::record(&table, &commands).unwrap();
    assert!(stream.timestamps(&segment).is_err());

    for (start, replays) in [(1.0f32, 1), (3.0, 4)] {
        let x = floats(&stream, 64, start);
        let binding = table.bind(vec![x.clone(), floats(&stream, 64, 0.0)], &[]).unwrap();
        stream.replay(&binding, vec![segment.clone(); replays]).unwrap();
        assert!(table.bind(binding.buffers().to_vec(), &[]).is_err());
        let expected = start * 4f32.powi(replays as i32);
        assert_eq!(stream.read_to_vec(&x).unwrap(), expected.to_le_bytes().repeat(64));
        let times = stream.timestamps(&segment).unwrap();
        assert!(times.len() == 2 && times[0] < times[1], "{times:?}");
    }
}

#[test]
fn guards_show_a_kernel_that_overruns() {
    let device = open(Options::default().guards(true));
    let stream = device.stream();
    let (x, y) = (floats(&stream, 64, 1.0), floats(&stream, 60, 0.0));
    stream.dispatch(&double(&device), [1; 3], &[x.clone(), y.clone()]).unwrap();
    assert_eq!([x, y].map(|buffer| stream.guards_intact(&buffer).unwrap()), [true, false]);
}

#[test]
fn wrong_kernels_and_dispatches_are_refused() {
    let device = open(Options::default());
    let kind = |spirv, subgroup_size| Pipeline::from_trusted_spirv(&device, spirv, subgroup_size).unwrap_err().kind();
    assert_eq!(kind(b"#version 460\nvoid main() {}\n", None), ErrorKind::InvalidArgument);
    assert_eq!(kind(DOUBLE, Some(3)), ErrorKind::FailedPrecondition);
    let error = device.stream().dispatch(&double(&device), [1, u32::MAX, 1], &[]).unwrap_err();
    assert!(error.to_string().contains("above the device's limit"), "{error}");
}

#[test]
fn a_workgroup_that_the_device_cannot_have_is_refused() {
    let device = open(Options::default());
    let refusal = |width: u32, subgroup_size| {
        let mut words = Vec::from_iter(DOUBLE.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)));
        let local_size = words.windows(4).position(|operands| operands == [17, 64, 1, 1]).unwrap();
        words[local_size + 1] = width;
        Pipeline::from_trusted_spirv(&device, bytemuck::cast_slice(&words), subgroup_size).unwrap_err().to_string()
    };
    assert!(refusal(1 << 20, None).contains("lacks workgroups of [1048576, 1, 1] invocations"));
    let lanes = device.target().limits.subgroup_size;
    let expected = if lanes.is_some() { "63 wide does not divide" } else { "lacks subgroups of 32 lanes" };
    assert!(refusal(63, lanes.or(Some(32))).contains(expected));
}

#[test]
fn nothing_of_another_device_is_accepted() {
    let [here, there] = [(); 2].map(|()| open(Options::default()));
    let stream = here.stream();
    let (own, foreign) = (floats(&stream, 64, 1.0), floats(&there.stream(), 64, 1.0));
    let table = Table::new(&there, []).unwrap();
    let segment = Segment::record(&table, &[Command::Timestamp]).unwrap();
    let binding = table.bind(Vec::new(), &[]).unwrap();
    there.stream().replay(&binding, vec![segment.clone()]).unwrap();
    let own_table = Table::new(&here, []).unwrap();
    let outcomes = [
        stream.fill(&foreign, 0),
        stream.write(&foreign, &[0; 256]),
        stream.read(&foreign, &mut [0; 256]),
        stream.copy_from_host(&foreign, [0; 256]),
        stream.copy_to_host(&foreign, [0; 256], drop),
        stream.copy(&own, &foreign),
        stream.copy(&foreign, &own),
        stream.dispatch(&double(&here), [1; 3], &[own.clone(), foreign.clone()]),
        stream.dispatch(&double(&there), [1; 3], &[own.clone(), own.clone()]),
        stream.replay(&binding, vec![segment.clone()]),
        stream.replay(&own_table.bind(Vec::new(), &[]).unwrap(), vec![segment.clone()]),
        stream.timestamps(&segment).map(drop),
    ];
    assert_eq!(outcomes.map(|outcome| outcome.err().map(|error| error.kind())), [Some(ErrorKind::InvalidArgument); 12]);
    assert_eq!(stream.read_to_vec(&own).unwrap(), 1f32.to_le_bytes().repeat(64));
}

#[test]
fn a_pipeline_cache_takes_its_own_bytes_and_ignores_others() {
    let (device, mut bytes) =
        (open(Options::default()), b"the cache of some other driver, with a long header".to_vec());
    for _ in 0..2 {
        let (cache, stream) = (PipelineCache::from_trusted_bytes(&device, &bytes).unwrap(), device.stream());
        let (pipeline, x) =
            (Pipeline::from_trusted_spirv_cached(&cache, DOUBLE, None).unwrap(), floats(&stream, 64, 4.0));
        bytes = cache.to_bytes().unwrap();
        drop(cache);
        stream.dispatch(&pipeline, [1; 3], &[x.clone(), x.clone()]).unwrap();
        assert_eq!(stream.read_to_vec(&x).unwrap(), 8f32.to_le_bytes().repeat(64));
    }
}
