//! Sharing state with librdkafka's threads, and keeping its blocking calls off the caller's.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic elsewhere leaves none of our shared values half changed, so a poisoned lock is as good.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a call that may block for long. Unlike `spawn_blocking`, it does not keep the program from ending.
pub fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> impl Future<Output = T> {
    let (answer, answered) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || drop(answer.send(work())));
    async { answered.await.expect("the thread does not panic") }
}
