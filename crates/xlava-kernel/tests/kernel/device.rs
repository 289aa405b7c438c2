//! Runs a kernel on the device.

use std::sync::LazyLock;

use xlava_kernel::{Buffer, Index, Kernel, Threads};
use xlava_target::Target;
use xlava_vulkan::{Device, Options, Pipeline};

pub(crate) static DEVICE: LazyLock<Device> = LazyLock::new(|| Device::open(&Options::default().guards(true)).unwrap());

/// The device with its own features, and with none.
pub(crate) fn targets() -> [Target; 2] {
    [DEVICE.target().clone(), Target::named("portable").unwrap()]
}

/// Runs a kernel of one input and one output, and returns the output.
pub(crate) fn dispatch(k: Kernel, [input, output]: [&[u8]; 2]) -> Vec<u8> {
    let shader = k.finish().unwrap();
    let spirv = bytemuck::cast_slice(&shader.spirv);
    let pipeline = Pipeline::from_trusted_spirv(&DEVICE, spirv, shader.subgroup_size).unwrap();
    let stream = DEVICE.stream();
    let buffers = [input, output].map(|bytes| {
        let buffer = DEVICE.allocate(bytes.len() as u64).unwrap();
        stream.write(&buffer, bytes).unwrap();
        buffer
    });
    stream.dispatch(&pipeline, shader.workgroups, &buffers).unwrap();
    let mut result = output.to_vec();
    stream.read(&buffers[1], &mut result).unwrap();
    result
}

/// Runs `body` for each of `0..count`, on an input and an output of `cell` bytes a cell, and returns the output.
pub(crate) fn run(
    target: &Target,
    (cell, count): (usize, usize),
    [input, output]: [&[u8]; 2],
    body: impl for<'k> Fn(Buffer<'k>, Buffer<'k>, Index),
) -> Vec<u8> {
    let k = Kernel::new(target);
    k.launch(count.div_ceil(64), Threads { count: 64, in_subgroups: false }, |group, thread| {
        let i = group * 64 + thread;
        let (from, to) = (k.input(0, cell, input.len() / cell), k.output(1, cell, output.len() / cell));
        k.when(k.below(&i, count), || body(from, to, i.within(count)));
    });
    dispatch(k, [input, output])
}
