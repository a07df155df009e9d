//! Asks several slow questions at once.

/// Gives each item a thread, and collects the results in their order.
pub fn in_parallel<T: Send, U: Send, C: FromIterator<U>>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> U + Sync,
) -> C {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().expect("reading from Kafka does not panic")).collect()
    })
}
