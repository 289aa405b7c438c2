use xlava_vulkan::{Error, Options};

use crate::open;

#[test]
fn freed_memory_is_reused_and_the_budget_holds() {
    let device = open(Options::default().memory_limit(4096));
    let first = device.allocate(3000).unwrap();
    assert!(matches!(device.allocate(2000), Err(Error::OutOfMemory { requested: 2000, used: 3072, budget: 4096, .. })));
    let address = first.address();
    drop(first);
    assert_eq!(device.allocate(3001).unwrap().address(), address);
    // The pooled block has to make way.
    drop(device.allocate(4096).unwrap());
    let usage = device.memory_usage();
    assert_eq!((usage.used, usage.peak, usage.pooled), (0, 4096, 4096));
    device.trim();
    assert_eq!(device.memory_usage().pooled, 0);
}

#[test]
fn a_buffer_above_the_allocation_limit_names_it() {
    let device = open(Options::default());
    let expected = device.target().limits.allocation_bytes;
    assert!(matches!(device.allocate(u64::MAX), Err(Error::TooLarge { limit, .. }) if limit == expected));
}

#[test]
fn unfinished_work_keeps_its_memory() {
    let device = open(Options::default());
    let (stream, (open_gate, gate)) = (device.stream(), std::sync::mpsc::channel::<()>());
    stream.callback(move || gate.recv().map_err(Error::host)).unwrap();
    stream.fill(&device.allocate(1024).unwrap(), 7).unwrap();
    assert_eq!(device.memory_usage().used, 1024);
    open_gate.send(()).unwrap();
    stream.synchronize().unwrap();
    assert_eq!(device.memory_usage().used, 0);
}
