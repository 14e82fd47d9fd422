use super::EntryId;

#[derive(Clone, Copy, Default)]
struct Link {
    previous: u32,
    next: u32,
    queue: u8,
}

/// `N` queues of entries, with removal from the middle. Each is a ring through one of the first `N` links.
pub struct Queues<const N: usize> {
    links: Vec<Link>,
    lengths: [usize; N],
}

impl<const N: usize> Default for Queues<N> {
    fn default() -> Self {
        let ring = |at| Link { previous: at, next: at, queue: at as u8 };
        Self { links: (0..N as u32).map(ring).collect(), lengths: [0; N] }
    }
}

impl<const N: usize> Queues<N> {
    pub fn len(&self, queue: usize) -> usize {
        self.lengths[queue]
    }

    pub fn push(&mut self, queue: usize, entry: EntryId) {
        let at = entry + N as u32;
        if self.links.len() <= at as usize {
            self.links.resize(at as usize + 1, Link::default());
        }
        let previous = std::mem::replace(&mut self.links[queue].previous, at);
        self.links[previous as usize].next = at;
        self.links[at as usize] = Link { previous, next: queue as u32, queue: queue as u8 };
        self.lengths[queue] += 1;
    }

    pub fn remove(&mut self, entry: EntryId) {
        let Link { previous, next, queue } = self.links[entry as usize + N];
        self.links[previous as usize].next = next;
        self.links[next as usize].previous = previous;
        self.lengths[usize::from(queue)] -= 1;
    }

    pub fn pop(&mut self, queue: usize) -> Option<EntryId> {
        let entry = self.links[queue].next.checked_sub(N as u32)?;
        self.remove(entry);
        Some(entry)
    }
}
