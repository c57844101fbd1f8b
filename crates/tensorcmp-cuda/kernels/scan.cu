// The verdict pass and, with MEASURES, the report pass. Each tile yields one summary.
//
// Teams of neighbouring threads take the tile's rows in turn, so the rows are summed in the same
// reading. With no rows to sum, all threads are one team and the tile is its only row.
#include "piece.h"
#include "rows.h"

// Looking at `agree` is a trip to memory, so a thread makes it once in this many rounds.
#define ROUNDS_PER_LOOK 16

// How far ahead of its team a thread asks for memory. Too few threads fit to keep it busy
// otherwise.
#define ROUNDS_AHEAD (PIECE_LEN == 1 ? 8 : 2)

// The index from which a tile's places count, and the place where it ends.
typedef struct {
  u64 origin;
  u32 end;
} Tile;

FN u32 team_of(const Job* job) { return has_rows(job) ? job->team : THREADS; }

FN bool has_stopped(const Walk* walk, const ScanOptions* options) {
  return !MEASURES && walk->has_rejected && options->stops_early;
}

// Tells the other tiles of a rejection that settles the verdict, and now and then asks for theirs.
FN void share_rejection(Walk* walk, Summary* summary, const ScanOptions* options,
                        volatile GLOBAL u8* agree) {
  if (MEASURES || !agree) return;
  if (has_stopped(walk, options)) *agree = 0;
  if (++walk->rounds % ROUNDS_PER_LOOK != 0 || *agree) return;
  walk->has_rejected = true;
  // So that a tile that was cut short can never read as one that passed.
  summary->rejected = 1;
}

FN void prefetch(const Walk* walk, const Tile* tile, Pair pair) {
  const Job* job = pair.job;
  u32 ahead = walk->first + ROUNDS_AHEAD * team_of(job) * PIECE_LEN;
  if (has_rows(job) && ahead >= walk->end) ahead += (job->teams - 1) * (u32)job->reduction.row_len;
  if (ahead >= tile->end) return;
  PREFETCH(pair.actual + (tile->origin + ahead) * size_of(actual_type(job)));
  PREFETCH(pair.expected + (tile->origin + ahead) * size_of(expected_type(job)));
}

// A thread's share of the stretch from `walk->start` to `walk->end`.
FN void add_stretch(Walk* walk, Summary* summary, const Tile* tile, Pair pair,
                    const ScanOptions* options, volatile GLOBAL u8* agree) {
  u32 team = team_of(pair.job);
  walk->first = (walk->start / PIECE_LEN + (THREAD & (team - 1))) * PIECE_LEN;
#pragma unroll 1
  for (; walk->first < walk->end && !has_stopped(walk, options); walk->first += team * PIECE_LEN) {
    if (IS_DENSE) prefetch(walk, tile, pair);
    add_piece(walk, summary, pair, options, tile->origin + walk->first);
    share_rejection(walk, summary, options, agree);
  }
}

FN void start_row(Walk* walk, const Tile* tile, const TileRows* rows, const Reduction* lines) {
  Range row = row_range(lines, rows->first + walk->row);
  walk->start = walk->row == 0 ? rows->start : (u32)(row.start - tile->origin);
  walk->end = walk->row + 1 == rows->count ? tile->end : (u32)(row.end - tile->origin);
  if (walk->row >= rows->count) walk->start = walk->end = 0;
  LineSums none = {0};
  walk->sums = none;
}

// For one thread of the team, with the sums of all.
FN void finish_row(Walk* walk, Summary* summary, const Tile* tile, const Job* job, LineList list) {
  const Reduction* lines = &job->reduction;
  u64 row = summary->rows.first + walk->row;
  Range whole = row_range(lines, row);
  bool is_judged = lines->has_limit && whole.end - whole.start == walk->end - walk->start;
  if (is_judged && settle_row(&summary->judgement.tally, job, walk->sums)) return;
  LinePart part = {tile->origin + walk->start, walk->sums};
  // Each tile leaves a place for the rest of its last row.
  list_line(list, lines, row - row_of(lines, job->range.start) + TILE, part);
}

FN void add_tile(Slots slots, Summary* summary, Pair pair, const ScanOptions* options,
                 LineList list, volatile GLOBAL u8* agree) {
  const Job* job = pair.job;
  const Reduction* lines = &job->reduction;
  Range range = own_tile(job);
  u64 origin = range.start / PIECE_LEN * PIECE_LEN;
  Tile tile = {origin, (u32)(range.end - origin)};
  Walk walk = {0, (u32)(range.start - origin), tile.end};
  TileRows* rows = &summary->rows;
  start_walk(&walk, summary);
  if (has_rows(job)) {
    rows->first = row_of(lines, range.start), rows->start = walk.start;
    rows->count = (u32)(row_of(lines, range.end - 1) - rows->first) + 1;
    walk.row = THREAD / job->team;
  }
  // Every thread goes round alike, even once it has stopped, since its team's sums wait for it.
#pragma unroll 1
  do {
    if (has_rows(job)) start_row(&walk, &tile, rows, lines);
    add_stretch(&walk, summary, &tile, pair, options, agree);
    if (!has_rows(job)) break;
    walk.sums = team_sums(slots, job, job->team, walk.end - walk.start, walk.sums);
    if ((THREAD & (job->team - 1)) == 0 && walk.end > 0 && !has_stopped(&walk, options)) {
      finish_row(&walk, summary, &tile, job, list);
    }
    walk.row += job->teams;
  } while ((walk.row & ~(job->teams - 1)) < rows->count);
  finish_walk(&walk, summary, job);
}

// Any of the outputs may be null. `agree` starts as 1, and the first rejection clears it.
KERNEL void scan(JOB_PARAMETERS, ARGUMENT ScanOptions options, GLOBAL Judgement* judgements,
                 GLOBAL Measures* measures, volatile GLOBAL u8* agree, LIST_PARAMETERS(LinePart)) {
  SHARED double slots[MAX_THREADS];
  Pair pair = JOB_PAIR;
  LineList list = LINE_LIST;
  Summary summary;
  start_summary(&summary);
  if (MEASURES) choose_origins(&summary.measures, &options.frame, pair, own_tile(&job));
  add_tile(slots, &summary, pair, &options, list, agree);
  if (!judgements) return;
  Range tile = own_tile(&job);
  publish_summary(slots, &job, (double)(tile.end - tile.start), &summary, judgements, measures);
}
