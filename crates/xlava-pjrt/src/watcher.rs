//! Threads that call back when work on a device ends.
//!
//! One thread leads: it watches the entries and makes their calls. If a call keeps it for a whole tick, a thread on
//! standby takes the lead, so that one slow download or callback does not hold up the others.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle, ThreadId};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use xlava::Code;
use xlava::executor::Event;

use crate::error::{Error, Result};

/// How long a watcher may overlook an entry.
const TICK: Duration = Duration::from_millis(1);
/// With this many slow calls at once, the others do wait.
const MAX_THREADS: usize = 32;

/// What a watcher looks after.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Duty {
    /// The ends of runs. They come in order, and JAX asks for each but seldom waits for one, so they are gathered up
    /// once a tick: waking a thread for each would cost as much as a small run.
    Runs,
    /// Arrays, in any order. Someone is waiting.
    Arrays,
}

pub(crate) struct Watcher(Arc<Shared>);

struct Shared {
    duty: Duty,
    state: Mutex<State>,
    wake_leader: Condvar,
    wake_standby: Condvar,
}

#[derive(Default)]
struct State {
    entries: VecDeque<(Event, Box<dyn FnOnce() + Send>)>,
    threads: Vec<JoinHandle<()>>,
    leader: Option<ThreadId>,
    /// The number of the call that the leader is in.
    current_call: Option<u64>,
    calls_started: u64,
    calls_running: usize,
    /// Whether the leader will look again without being told.
    ticking: bool,
    /// Whether a thread on standby is timing the leader's call.
    timing: bool,
    closed: bool,
}

impl Watcher {
    pub(crate) fn new(duty: Duty) -> Self {
        let (state, wake_leader, wake_standby) = Default::default();
        Self(Arc::new(Shared { duty, state, wake_leader, wake_standby }))
    }

    /// Calls `then` on one of the watcher's threads once `event` has succeeded or failed.
    pub(crate) fn watch(&self, event: Event, then: impl FnOnce() + Send + 'static) -> Result<()> {
        let mut state = self.0.state.lock();
        if state.threads.is_empty() {
            let failed = |error| Error::new(Code::ResourceExhausted, format!("cannot start a thread: {error}"));
            self.0.spawn(&mut state).map_err(failed)?;
        }
        state.entries.push_back((event, Box::new(then)));
        if state.current_call.is_some() {
            self.0.alert_standby(&mut state);
        } else if !state.ticking {
            self.0.wake_leader.notify_one();
        }
        Ok(())
    }
}

impl Shared {
    fn spawn(self: &Arc<Self>, state: &mut State) -> io::Result<()> {
        let shared = self.clone();
        state.threads.push(thread::Builder::new().name("xlava-events".into()).spawn(move || shared.serve())?);
        Ok(())
    }

    fn alert_standby(self: &Arc<Self>, state: &mut State) {
        let all_are_busy = state.calls_running == state.threads.len();
        if all_are_busy && state.threads.len() < MAX_THREADS && !state.closed {
            // Without it, the entries only wait for a call to return.
            let _ = self.spawn(state);
        } else if !state.timing {
            self.wake_standby.notify_one();
        }
    }

    fn serve(self: &Arc<Self>) {
        let (this, mut state) = (thread::current().id(), self.state.lock());
        while !(state.closed && state.entries.is_empty()) {
            if *state.leader.get_or_insert(this) == this {
                self.lead(&mut state);
            } else {
                self.stand_by(&mut state);
            }
        }
        self.wake_leader.notify_all();
        self.wake_standby.notify_all();
    }

    fn lead(self: &Arc<Self>, state: &mut MutexGuard<'_, State>) {
        let reach = if self.duty == Duty::Runs { 1 } else { usize::MAX };
        let done = state.entries.iter().take(reach).position(|(event, _)| event.is_done());
        if let Some((_, then)) = done.and_then(|position| state.entries.remove(position)) {
            self.call(state, then);
        } else if state.ticking {
            self.wake_leader.wait_for(state, TICK);
            state.ticking = !state.entries.is_empty();
        } else if let Some((oldest, _)) = state.entries.front() {
            let oldest = oldest.clone();
            // A failure is the callback's to report.
            let _ = MutexGuard::unlocked(state, || oldest.wait_timeout(TICK));
        } else {
            self.wake_leader.wait(state);
        }
    }

    fn call(self: &Arc<Self>, state: &mut MutexGuard<'_, State>, then: impl FnOnce()) {
        let number = state.calls_started;
        state.calls_started += 1;
        state.calls_running += 1;
        state.current_call = Some(number);
        if !state.entries.is_empty() {
            self.alert_standby(state);
        }
        MutexGuard::unlocked(state, then);
        state.calls_running -= 1;
        let still_leads = state.current_call == Some(number);
        if still_leads {
            state.current_call = None;
            state.ticking = self.duty == Duty::Runs;
        }
    }

    fn stand_by(&self, state: &mut MutexGuard<'_, State>) {
        let timed = state.current_call;
        if timed.is_none() || state.entries.is_empty() || state.timing {
            return self.wake_standby.wait(state);
        }
        state.timing = true;
        MutexGuard::unlocked(state, || thread::sleep(TICK));
        state.timing = false;
        if state.current_call == timed {
            state.leader = None;
            state.current_call = None;
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.closed = true;
        let threads = std::mem::take(&mut state.threads);
        drop(state);
        self.0.wake_leader.notify_all();
        self.0.wake_standby.notify_all();
        // Joining keeps the threads out of a driver that the exiting process has unloaded.
        for thread in threads.into_iter().filter(|it| it.thread().id() != thread::current().id()) {
            let _ = thread.join();
        }
    }
}
