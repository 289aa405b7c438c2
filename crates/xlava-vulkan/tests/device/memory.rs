use xlava_vulkan::{Entry, Error, Options, Table};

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
fn a_paged_buffer_is_copied_and_filled_as_any_other() {
    const SIZE: u64 = 3001;
    for staged in [false, true] {
        let device = open(Options::default().allocation_limit(1000).force_transfer_queue(staged).guards(true));
        assert!(matches!(device.allocate(SIZE), Err(Error::TooLarge { limit: 768, .. })));
        let (stream, mut rng) = (device.stream(), fastrand::Rng::with_seed(0));
        let buffers = [(); 2].map(|()| device.allocate_paged(SIZE).unwrap());
        assert!(!buffers[0].is_contiguous() && buffers[0].slice(512, 512).unwrap().is_contiguous());
        // New memory has every bit set.
        let mut models = [(); 2].map(|()| vec![0xff; SIZE as usize]);
        for _ in 0..60 {
            let (size, which) = (rng.u64(..=SIZE), rng.usize(..2));
            let (from, to) = (rng.u64(..=SIZE - size), rng.u64(..=SIZE - size));
            let destination = buffers[which].slice(to, size).unwrap();
            let bytes: Vec<u8> = match rng.u8(..3) {
                0 => {
                    stream.fill(&destination, 0x0403_0201).unwrap();
                    (0..size).map(|at| 1 + at as u8 % 4).collect()
                }
                1 => {
                    stream.copy(&destination, &buffers[1 - which].slice(from, size).unwrap()).unwrap();
                    models[1 - which][from as usize..][..size as usize].to_vec()
                }
                _ => {
                    let bytes: Vec<u8> = (0..size).map(|_| rng.u8(..)).collect();
                    stream.write(&destination, &bytes).unwrap();
                    bytes
                }
            };
            models[which][to as usize..][..bytes.len()].copy_from_slice(&bytes);
            assert_eq!(stream.read_to_vec(&buffers[which]).unwrap(), models[which]);
            assert_eq!(destination.overlaps(&buffers[which].slice(from, size).unwrap()), from.abs_diff(to) < size);
        }
        assert!(buffers.iter().all(|buffer| stream.guards_intact(buffer).unwrap()));
    }
}

#[test]
fn a_paged_buffer_counts_against_the_budget_and_has_no_one_address() {
    let device = open(Options::default().allocation_limit(1024).memory_limit(4096));
    for size in [4097, u64::MAX] {
        assert!(matches!(device.allocate_paged(size), Err(Error::OutOfMemory { requested, .. }) if requested == size));
    }
    let buffer = device.allocate_paged(4096).unwrap();
    let bind = |entry| Table::new(&device, [entry]).unwrap().bind(vec![buffer.clone()], &[]);
    let error = bind(Entry::Address { buffer: 0, offset: 0 }).unwrap_err();
    assert!(error.to_string().contains("cannot take a paged buffer of 4096 bytes"), "{error}");
    assert!(bind(Entry::Range { buffer: 0, offset: 1024, size: 1024 }).is_ok());
    assert!(bind(Entry::Range { buffer: 0, offset: 1040, size: 1024 }).is_err());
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
