//! Many small jobs, such as tensors, each done whole by one thread.

use super::{Hardware, Pair, pool};

/// What a tensor costs before its first element, in elements.
const OVERHEAD: usize = 1 << 13;

/// A tensor of more elements than this keeps every thread busy by itself.
const MAX_LEN: usize = 1 << 25;

impl Hardware<'_> {
    /// Whether one thread should have all of a tensor, when all the tensors have `total` elements.
    pub(crate) fn suits_one_thread(&self, len: usize, total: usize) -> bool {
        len < pool::MIN_PARALLEL_LEN || len <= (total / 16 / pool::count(self.threads)).min(MAX_LEN)
    }

    /// Runs `work` on each job, unless it is interrupted. The jobs have `len` elements in all.
    pub(crate) fn deal_out<T: Send>(
        self,
        jobs: &mut [T],
        len: usize,
        work: impl Fn(&mut T, Hardware) + Sync,
    ) {
        let pool = pool::for_work(len + OVERHEAD * jobs.len(), self.threads);
        let Some(pool) = pool.filter(|_| jobs.len() > 1) else {
            return jobs.iter_mut().for_each(|job| work(job, self));
        };
        let on_worker = Hardware { threads: 1, is_on_caller: false, ..self };
        pool::run(pool, self.interrupt, || on_worker.split(jobs, &work));
    }

    fn split<T: Send>(self, jobs: &mut [T], work: &(impl Fn(&mut T, Hardware) + Sync)) {
        match jobs {
            _ if self.interrupt.has_fired() => {}
            [job] => work(job, self),
            _ => {
                let (first, second) = jobs.split_at_mut(jobs.len() / 2);
                rayon_core::join(|| self.split(first, work), || self.split(second, work));
            }
        }
    }
}

impl Pair<'_> {
    /// As [`Hardware::deal_out`], for jobs that read this pair.
    pub(crate) fn deal_out<T: Send>(
        &self,
        jobs: &mut [T],
        len: usize,
        work: impl Fn(&mut T, &Pair) + Sync,
    ) {
        Hardware { threads: self.threads(), ..self.hardware }.deal_out(
            jobs,
            len,
            |job, hardware| {
                let mut pair = *self;
                pair.hardware = hardware;
                work(job, &pair);
            },
        );
    }
}
