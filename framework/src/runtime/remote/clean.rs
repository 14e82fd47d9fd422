//! Deletes what no retained snapshot needs. It works from a listing, so it can be cut short at any point, and it also
//! finds what failed uploads and zombies have left.

use std::collections::HashSet;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::Shelf;
use super::index::{Index, Name, Piece};
use crate::Result;
use crate::runtime::patience::Pause;

const PARALLEL_DELETES: usize = 8;

impl Shelf {
    /// `adopted` is a snapshot whose adoption has committed. It comes from memory, because a zombie would find it gone
    /// from the store and take its pieces for unused.
    pub fn clean(&self, adopted: &Index, retained: &[Name], pause: Pause<'_>) -> Result<()> {
        let is_older = |name: Name| name.number < adopted.label.mark.number;
        self.objects.run(pause, async {
            let mut needed: HashSet<_> = adopted.pieces().collect();
            for name in retained.iter().filter(|name| is_older(**name)) {
                needed.extend(self.pieces_of(*name).await?);
            }
            let is_unused = |piece: &Piece| is_older(piece.origin) && !needed.contains(piece);
            self.delete(|name| is_older(name) && !retained.contains(&name), is_unused).await
        })
    }

    /// Deletes every snapshot, of a job that is being removed.
    pub fn clear(&self, pause: Pause<'_>) -> Result<()> {
        self.objects.run(pause, self.delete(|_| true, |_| true))
    }

    /// Indexes go first, so that none is left without its pieces.
    async fn delete(&self, is_unwanted: impl Fn(Name) -> bool, is_unused: impl Fn(&Piece) -> bool) -> Result<()> {
        for name in self.list_snapshots().await?.into_iter().filter(|name| is_unwanted(*name)) {
            self.objects.delete(&self.index_path(name)).await?;
        }
        let pieces = self.objects.list(&self.pieces, Piece::parse).await?;
        let unused = pieces.iter().filter(|piece| is_unused(piece));
        let deletes = unused.map(async |piece| self.objects.delete(&self.piece_path(piece)).await);
        stream::iter(deletes).buffer_unordered(PARALLEL_DELETES).try_collect().await
    }
}
