//! Ordered work.
//!
//! All streams share the device's main queue, so one that made the device wait for the host would hold up the others.
//! The order is therefore kept on the host: work is submitted at once by the caller, unless it has to wait for the
//! host or is behind work that does. Then it joins a backlog, which the stream's own thread works through.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::event::{Point, Progress, Promise};
use crate::{Device, Error, ErrorKind, Event, Result};

/// A sequence of copies, kernels and host callbacks, each of which starts after the one before has finished.
///
/// A call returns an error only for wrong arguments or if it blocks. If the work itself fails, the stream skips what
/// follows and its events carry the failure, until [`Stream::synchronize`] reports it.
///
/// Streams are cheap. Dropping one waits until its work has been handed to the device.
pub struct Stream {
    device: Device,
    shared: Arc<Shared>,
}

type Work = Box<dyn FnOnce(&Device, &mut Progress) + Send>;

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// Taken by whichever thread is doing the stream's work.
    progress: Option<Progress>,
    backlog: VecDeque<Work>,
    worker: Option<JoinHandle<()>>,
    closed: bool,
}

impl State {
    fn idle(&self) -> Option<&Progress> {
        self.progress.as_ref().filter(|_| self.backlog.is_empty())
    }
}

impl Shared {
    /// Does some work outside the lock. The progress must be there to take.
    fn take_turn<T>(&self, state: &mut MutexGuard<'_, State>, work: impl FnOnce(&mut Progress) -> T) -> Result<T> {
        let mut progress = state.progress.take().expect("only one thread has the turn");
        let result = MutexGuard::unlocked(state, || Error::catch(|| work(&mut progress)));
        if let Err(panic) = &result {
            progress.status = Err(panic.clone());
        }
        state.progress = Some(progress);
        self.changed.notify_all();
        result
    }

    fn work_through_backlog(&self, device: &Device) {
        let mut state = self.state.lock();
        while !(state.closed && state.backlog.is_empty()) {
            if state.progress.is_some()
                && let Some(work) = state.backlog.pop_front()
            {
                // A panic is left in the stream's status.
                let _ = self.take_turn(&mut state, |progress| work(device, progress));
            } else {
                self.changed.wait(&mut state);
            }
        }
    }
}

impl Progress {
    /// Does a step unless the stream has failed. The step gets the last submission and returns the new last one.
    pub(crate) fn advance(&mut self, step: impl FnOnce(u64) -> Result<u64>) {
        if self.status.is_ok() {
            self.status = step(self.last).map(|last| self.last = self.last.max(last));
        }
    }
}

impl Stream {
    pub(crate) fn new(device: Device, last: u64) -> Self {
        let progress = Some(Progress { last, status: Ok(()) });
        let state = State { progress, backlog: VecDeque::new(), worker: None, closed: false };
        Self { device, shared: Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() }) }
    }

    /// The device that the work runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The end of all the work so far.
    pub fn record(&self) -> Event {
        self.event(true, |_, progress| progress.clone())
    }

    /// Makes later work wait for `event`, and fail if it does. The event may be another stream's or device's.
    pub fn wait(&self, event: &Event) -> Result<()> {
        let (event, foreign) = (event.clone(), event.device != self.device);
        let prompt = !foreign && event.progress(Duration::ZERO).is_some();
        self.enqueue(
            |_| prompt,
            move |_, progress| {
                let other = if foreign { Progress { last: 0, status: event.wait() } } else { event.final_progress() };
                progress.last = progress.last.max(other.last);
                progress.advance(|last| other.status.map(|()| last));
            },
        )
    }

    /// Calls `callback` on the stream's thread when earlier work has finished. An error or a panic fails the stream.
    pub fn callback(&self, callback: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        self.enqueue(
            |_| false,
            |device, progress| {
                progress.advance(|last| device.queue().wait(last).and_then(|()| callback()).map(|()| last))
            },
        )
    }

    /// Lets `task` decide on the stream's thread what work goes here. It may block, for instance to read results.
    ///
    /// The task's stream starts after this one's earlier work, and this one's later work starts after the task's.
    /// The task's failure goes to the returned event alone.
    pub fn task(&self, task: impl FnOnce(&Stream) -> Result<()> + Send + 'static) -> Event {
        self.event(false, |device, progress| nest(device, progress, task))
    }

    /// Like [`Stream::task`] for a task that does not block: unless the stream has a backlog, the caller runs it.
    pub fn quick_task(&self, task: impl FnOnce(&Stream) -> Result<()> + Send + 'static) -> Event {
        self.event(true, |device, progress| nest(device, progress, task))
    }

    /// Blocks until all work has finished. A failure is returned and cleared, so the stream can be used again.
    pub fn synchronize(&self) -> Result<()> {
        let Progress { last, status } = self.in_turn(|progress| Progress {
            last: progress.last,
            status: std::mem::replace(&mut progress.status, Ok(())),
        })?;
        self.device.queue().wait(last).and(status)
    }

    /// Waits for the backlog, then does `work` on this thread.
    pub(crate) fn in_turn<T>(&self, work: impl FnOnce(&mut Progress) -> T) -> Result<T> {
        let mut state = self.shared.state.lock();
        if state.worker.as_ref().is_some_and(is_current) {
            return Err(Error::InvalidArgument("a callback or task cannot wait for its own stream".into()));
        }
        self.shared.changed.wait_while(&mut state, |state| state.idle().is_none());
        self.shared.take_turn(&mut state, work)
    }

    /// Does `work` now if the stream is idle and it is `prompt`, and otherwise on the stream's thread.
    pub(crate) fn enqueue(
        &self,
        prompt: impl FnOnce(&Progress) -> bool,
        work: impl FnOnce(&Device, &mut Progress) + Send + 'static,
    ) -> Result<()> {
        let mut state = self.shared.state.lock();
        if state.idle().is_some_and(prompt) {
            return self.shared.take_turn(&mut state, |progress| work(&self.device, progress));
        }
        self.defer(&mut state, Box::new(work))
    }

    /// Enqueues a step that only submits.
    pub(crate) fn submit(&self, step: impl FnOnce(&Device) -> Result<u64> + Send + 'static) -> Result<()> {
        self.enqueue(|_| true, |device, progress| progress.advance(|_| step(device)))
    }

    fn event(&self, prompt: bool, work: impl FnOnce(&Device, &mut Progress) -> Progress + Send + 'static) -> Event {
        let mut state = self.shared.state.lock();
        let point = if prompt && state.idle().is_some() {
            self.shared.take_turn(&mut state, |progress| Point::Known(work(&self.device, progress)))
        } else {
            let promise = Arc::<Promise>::default();
            let point = Point::Promised(promise.clone());
            self.defer(&mut state, Box::new(move |device, progress| promise.keep(work(device, progress))))
                .map(|()| point)
        };
        let point = point.unwrap_or_else(|error| Point::Known(Progress { last: 0, status: Err(error) }));
        Event { device: self.device.clone(), point }
    }

    fn defer(&self, state: &mut State, work: Work) -> Result<()> {
        if state.worker.is_none() {
            let (shared, device) = (self.shared.clone(), self.device.clone());
            state.worker = Some(spawn("xlava-stream", move || shared.work_through_backlog(&device))?);
        }
        state.backlog.push_back(work);
        self.shared.changed.notify_all();
        Ok(())
    }
}

/// Runs a task on a stream of its own that continues from `outer`, and returns how it ended.
fn nest(device: &Device, outer: &mut Progress, task: impl FnOnce(&Stream) -> Result<()>) -> Progress {
    if outer.status.is_err() {
        return outer.clone();
    }
    let inner = Stream::new(device.clone(), outer.last);
    let returned = Error::catch(|| task(&inner)).flatten();
    let end = inner.record().final_progress();
    outer.last = end.last;
    Progress { last: end.last, status: returned.and(end.status) }
}

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    thread::Builder::new().name(name.into()).spawn(work).map_err(|error| Error::Driver {
        call: "starting a thread",
        reason: error.to_string(),
        kind: ErrorKind::ResourceExhausted,
    })
}

fn is_current(worker: &JoinHandle<()>) -> bool {
    worker.thread().id() == thread::current().id()
}

impl Drop for Stream {
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        state.closed = true;
        let worker = state.worker.take();
        drop(state);
        self.shared.changed.notify_all();
        // Joining keeps the thread from calling into a driver that the exiting process has unloaded.
        if let Some(worker) = worker.filter(|worker| !is_current(worker)) {
            let _ = worker.join();
        }
    }
}

impl std::fmt::Debug for Stream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stream").field("device", &self.device).finish_non_exhaustive()
    }
}
