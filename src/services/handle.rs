//! How operations and a service's monitor reach each other.

use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use crate::contract::{FailureCode, Timestamp};
use crate::platform::poll::Waker;
use crate::store::environments::Inheritance;
use crate::store::services::{Instance, Status};

/// What the monitor is to do with its service. Each overrides those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Goal {
    Run,
    Stop,
    /// Stop with no grace period.
    Kill,
    /// Leave its processes to the next daemon.
    Detach,
}

/// What a monitor knows, which is ahead of what is on disk.
#[derive(Debug, Clone)]
pub struct Report {
    pub status: Status,
    /// How often it has ended after having been ready.
    pub crashes: u32,
    /// The kind of failure that the status's message describes.
    pub code: FailureCode,
    /// Where in the log the output of its last process to end is.
    pub last_output: Range<u64>,
    /// The monitor has compared the status with what the last daemon left running.
    pub is_current: bool,
    /// Some process has outlasted SIGKILL.
    pub is_stuck: bool,
    /// The monitor has ended.
    pub is_finished: bool,
}

pub struct Handle {
    pub instance: Instance,
    /// `None` after a backup has been restored, since backups hold no environment.
    pub inheritance: Option<Inheritance>,
    /// Wakes the monitor.
    pub waker: Arc<Waker>,
    goal: Mutex<Goal>,
    report: Mutex<Report>,
    watchers: Mutex<Vec<Weak<Waker>>>,
    cpu: Mutex<CpuSample>,
}

#[derive(Default)]
struct CpuSample {
    at: Timestamp,
    used: Duration,
    /// Between the sample before and this one.
    percent: Option<f64>,
}

impl Handle {
    pub fn new(
        instance: Instance,
        status: Status,
        inheritance: Option<Inheritance>,
        waker: Arc<Waker>,
    ) -> Arc<Self> {
        let report = Report {
            status,
            crashes: 0,
            code: FailureCode::NotReady,
            last_output: 0..0,
            is_current: false,
            is_stuck: false,
            is_finished: false,
        };
        Arc::new(Self {
            instance,
            inheritance,
            waker,
            goal: Goal::Run.into(),
            report: report.into(),
            watchers: Mutex::default(),
            cpu: Mutex::default(),
        })
    }

    pub fn reset_usage(&self, started_at: Timestamp) {
        *self.cpu.lock() = CpuSample { at: started_at, ..CpuSample::default() };
    }

    /// Its share of one core since the last sample, given the CPU time that it has `used` in all.
    pub fn cpu_percent(&self, used: Duration) -> f64 {
        let (mut last, now) = (self.cpu.lock(), Timestamp::now());
        let elapsed = now.since(last.at).as_secs_f64();
        // The system counts CPU time in ticks, too coarse for a shorter interval.
        if let Some(percent) = last.percent.filter(|_| elapsed < 1.0) {
            return percent;
        }
        let percent =
            (1000.0 * used.saturating_sub(last.used).as_secs_f64() / elapsed.max(0.1)).round() / 10.0;
        *last = CpuSample { at: now, used, percent: Some(percent) };
        percent
    }

    pub fn goal(&self) -> Goal {
        *self.goal.lock()
    }

    pub fn set_goal(&self, goal: Goal) {
        let mut current = self.goal.lock();
        if goal > *current {
            *current = goal;
            self.waker.wake();
        }
    }

    pub fn report(&self) -> Report {
        self.report.lock().clone()
    }

    /// Wakes `waker` at each change of the report, for as long as the waker exists.
    pub fn watch(&self, waker: &Arc<Waker>) {
        let mut watchers = self.watchers.lock();
        watchers.retain(|watcher| watcher.strong_count() > 0);
        watchers.push(Arc::downgrade(waker));
    }

    /// Sleeps on `waker` until the monitor has ended, or its report `is_enough`.
    pub fn wait(&self, waker: &Arc<Waker>, is_enough: fn(&Report) -> bool) {
        self.watch(waker);
        while let report = self.report()
            && !report.is_finished
            && !is_enough(&report)
        {
            waker.wait(None);
        }
    }

    pub fn update(&self, change: impl FnOnce(&mut Report)) {
        change(&mut self.report.lock());
        self.watchers.lock().iter().filter_map(Weak::upgrade).for_each(|waker| waker.wake());
    }
}
