//! How an array that is larger than one allocation is cut up.

/// The driver's allocations start and end on multiples of this.
const GRANULARITY: u64 = 256;

/// Half of the allocation that Vulkan guarantees, so all real devices have the same pages.
const LARGEST_PAGE: u64 = 512 << 20;

/// Which arrays are *paged*: kept in several allocations, all but the last of one size.
///
/// ```
/// let paging = xlava_target::Paging::new(2 << 30);
/// assert!(!paging.applies_to(2 << 30) && paging.applies_to(5 << 30));
/// assert_eq!(paging.pages(5 << 30).count(), 10);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Paging {
    /// The bytes of the largest array that stays in one piece.
    pub largest_whole: u64,
    /// The bytes of a page, which are a power of two.
    pub page_bytes: u64,
}

impl Paging {
    /// The paging for a limit of `allocation_bytes` on one allocation. A limit below 256 counts as 256.
    pub fn new(allocation_bytes: u64) -> Self {
        let largest_whole = (allocation_bytes / GRANULARITY).max(1) * GRANULARITY;
        Self { largest_whole, page_bytes: LARGEST_PAGE.min(1 << largest_whole.ilog2()) }
    }

    /// Whether an array of this many bytes is paged.
    pub fn applies_to(&self, bytes: u64) -> bool {
        bytes > self.largest_whole
    }

    /// The offset and size of each page of an array of this many bytes.
    pub fn pages(&self, bytes: u64) -> impl Iterator<Item = (u64, u64)> + use<> {
        let page_bytes = self.page_bytes;
        let offsets = (0..bytes.div_ceil(page_bytes)).map(move |page| page * page_bytes);
        offsets.map(move |offset| (offset, page_bytes.min(bytes - offset)))
    }

    /// Whether the `size` bytes from `offset` on lie in more than one page.
    pub fn straddles(&self, offset: u64, size: u64) -> bool {
        size > self.page_bytes - offset % self.page_bytes
    }
}
