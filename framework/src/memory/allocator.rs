//! What the allocator can tell about decoded values.

#[cfg(feature = "jemalloc")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Look-ups in large tables miss the TLB without huge pages. And by default jemalloc hands a buffer over 8 MiB back to
/// the system as soon as it is freed, so each checkpoint would fault its pages in again. Each arena in use wastes a few
/// huge pages, so there are two, and threads spread over shards of their bins. `MALLOC_CONF` overrides all of these.
// SAFETY: jemalloc declares this symbol weakly, as a pointer to a NUL-terminated text, for programs to define.
#[cfg(all(feature = "jemalloc", target_os = "linux"))]
#[expect(unsafe_code, reason = "the C library reads its options from this symbol")]
#[unsafe(export_name = "malloc_conf")]
#[used]
static OPTIONS: &[u8; 62] = b"thp:always,oversize_threshold:0,narenas:2,bin_shards:1-1024:4\0";

/// The heap bytes that the result of `make` holds, if the allocator counts them.
#[cfg(feature = "jemalloc")]
pub(crate) fn retained_by<T>(make: impl FnOnce() -> T) -> Option<usize> {
    let freed = tikv_jemalloc_ctl::thread::deallocatedp::read().ok()?;
    let value = std::hint::black_box(make());
    let before = std::hint::black_box(freed).get();
    drop(value);
    usize::try_from(std::hint::black_box(freed).get() - before).ok()
}

#[cfg(not(feature = "jemalloc"))]
pub(crate) fn retained_by<T>(_: impl FnOnce() -> T) -> Option<usize> {
    None
}

/// Returns freed pages to the system at once. jemalloc would keep them for ten seconds.
#[cfg(feature = "jemalloc")]
pub(crate) fn return_free_pages() {
    use tikv_jemalloc_ctl::{Access, AsName, arenas};
    for arena in 0..arenas::narenas::read().unwrap_or_default() {
        let name = format!("arena.{arena}.dirty_decay_ms\0");
        // Reading fails for arenas that no thread has used.
        let _ = name.name().read().and_then(|delay: isize| name.name().write(0_isize).and(name.name().write(delay)));
    }
}

#[cfg(not(feature = "jemalloc"))]
pub(crate) fn return_free_pages() {}

#[cfg(all(test, feature = "jemalloc"))]
mod tests {
    #[test]
    #[cfg(target_os = "linux")]
    fn jemalloc_has_read_its_options() {
        use tikv_jemalloc_ctl::{Access, AsName};
        assert_eq!(b"opt.oversize_threshold\0".name().read(), Ok(0_usize));
    }

    #[test]
    fn weighs_what_is_kept_and_not_what_was_only_used() {
        let bytes = super::retained_by(|| std::hint::black_box(vec![1_u8; 50_000])[..1024].to_vec());
        assert_eq!(bytes, Some(1024));
    }
}
