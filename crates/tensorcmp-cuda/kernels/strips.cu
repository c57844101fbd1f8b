// `columns.cu` on the fast path, for dense sides. With TALLY_ROWS it does the work of `scan.cu` in
// the same reading, so that the sampled rows need not be read again.
//
// A tile is a strip of the columns in a band of the rows, and the first band is the sampled rows.
// In each round a team loads the strip's part of one row, and leaves it in shared memory for the
// threads that sum the columns. For a verdict, a row is within its limit if every part is, by
// Minkowski's inequality. A report needs the rows' margin, so `join_rows.cu` adds the parts up.
#include "piece.h"
#include "rows.h"

#define TEAM NEAR_THREADS
#define TEAMS (MAX_THREADS / TEAM)
#define COLUMNS_PER_THREAD (GROUP / TEAMS)

// With this much between a thread's words, they lie in different banks.
#define PITCH (MAX_THREADS + 1)

typedef struct {
  ScanOptions scan;
  // As in the job's reduction, which is of the columns, but for the rows.
  double squared_rtol, squared_allowance, squared_negligible;
} StripOptions;

// Each thread's group: the words of actual and then of expected, and the lanes that are selected.
// `skews` has the lane in which each team's part starts.
typedef struct {
  u32 words[GROUP_WORDS * PITCH], selected[MAX_THREADS], skews[TEAMS];
} Stage;

// The lanes from `from` to `to` of the group at `first`.
FN void take_group(Group* group, Pair pair, u64 first, u32 from, u32 to) {
  const Job* job = pair.job;
  if (first + GROUP <= job->len) {
    MaskRun run = 0;
    Span span = {to};
    u32 selected = selected_lanes(&run, pair, first, 0, from, to);
    if (selected != 0) load_group(group, pair, first, span, selected);
    return;
  }
  // A vector must not reach past the end of a tensor.
#pragma unroll 1
  for (; from < to; from++) group->selected |= (u32)is_selected(pair, first + from) << from;
  Type a_type = actual_type(job), e_type = expected_type(job);
  load_apart(group->a.words, a_type, pair.actual + first * size_of(a_type), size_of(a_type),
             group->selected);
  load_apart(group->e.words, e_type, pair.expected + first * size_of(e_type), size_of(e_type),
             group->selected);
  decode_lanes(&group->a, a_type);
  decode_lanes(&group->e, e_type);
}

// Adds a group to its row, and returns whether all its elements are accepted.
FN bool clear_group(LineSums* row, Pair pair, Screen screen, u64 first, const Group* group) {
  u32 unsummed = add_group_to_line(row, pair.job, group) ? 0 : group->selected;
  u32 unjudged = is_plainly_close(screen, pair.job, group) ? 0 : group->selected;
  if ((unsummed | unjudged) == 0) return true;
  Walk walk = {0};
  Summary summary;
  start_summary(&summary);
  walk.sums = *row;
  add_lanes(&walk, &summary, pair, 0, first, unsummed, unjudged);
  *row = walk.sums;
  return !walk.has_rejected;
}

// Adds a group to the walk's row, and to a report.
FN void report_group(Walk* walk, Summary* summary, Pair pair, const ScanOptions* options, u64 first,
                     const Group* group) {
  const Job* job = pair.job;
  u32 unsummed = add_group_to_line(&walk->sums, job, group) ? 0 : group->selected, unjudged = 0;
  if (measure_group(&walk->measures, &summary->measures, options, job, group)) {
    walk->count += COUNT_ONES(group->selected);
  } else {
    unjudged = group->selected;
  }
  add_lanes_if_any(walk, summary, pair, options, first, unsummed, unjudged);
}

// As `list_column` for each of a thread's columns, but with the tile's worst one for the margin.
FN void list_for_report(Slots slots, LineList list, const Job* job, u32 start, u32 width,
                        const LineSums* columns) {
  const Reduction* lines = &job->reduction;
  double shares[COLUMNS_PER_THREAD], worst = 0;
  EACH(k, COLUMNS_PER_THREAD) {
    // As `Reduction::is_short` has it.
    bool is_short = columns[k].compared < fmin(columns[k].len, lines->min_len / 2);
    bool counts = k * MAX_THREADS + THREAD < width && !is_short;
    shares[k] = counts ? share_used_by_line(lines, columns[k]) : 0;
    if (shares[k] != INF) raise_to(&worst, shares[k]);
  }
  worst = tile_max(slots, worst);
  EACH(k, COLUMNS_PER_THREAD) {
    LinePart part = {start + k * MAX_THREADS + THREAD, columns[k]};
    if (shares[k] > 0 && shares[k] >= worst) list_line(list, lines, 0, part);
  }
}

FN void put_on_stage(IN_SHARED Stage* stage, const Job* job, const Group* group, u32 skew) {
  stage->selected[THREAD] = group->selected;
  if (THREAD % TEAM == 0) stage->skews[THREAD / TEAM] = skew;
  if (group->selected == 0) return;
  u32 a_words = word_count(actual_type(job)), e_words = word_count(expected_type(job));
  EACH(k, a_words) stage->words[k * PITCH + THREAD] = group->a.words[k];
  EACH(k, e_words) stage->words[(a_words + k) * PITCH + THREAD] = group->e.words[k];
}

// `words` is the first of one side of a thread's group.
FN Value staged_value(const IN_SHARED u32* words, Type type, u32 lane) {
  u32 byte = lane * size_of(type);
  Code code = {words[byte / 4 * PITCH] >> (byte % 4 * 8), 0};
  if (size_of(type) == 8) code.low |= (u64)words[(byte / 4 + 1) * PITCH] << 32;
  return decode(type, code);
}

// `column` counts from the start of the strip.
FN void add_staged(LineSums* sums, const IN_SHARED Stage* stage, const Job* job, u32 column) {
  const Reduction* lines = &job->reduction;
#pragma unroll 1
  for (u32 team = 0; team < TEAMS; team++) {
    u32 place = stage->skews[team] + column, thread = team * TEAM + place / GROUP;
    if (!has_lane(stage->selected[thread], place % GROUP)) continue;
    const IN_SHARED u32* words = stage->words + thread;
    Value a = staged_value(words, actual_type(job), place % GROUP);
    words += word_count(actual_type(job)) * PITCH;
    Value e = staged_value(words, expected_type(job), place % GROUP);
    add_squares(sums, line_terms(lines, has_excuses(job), a, e), lines->gain);
  }
}

// The job's range is of columns. The strips share its groups evenly, with `tile_len` at most for
// each. For a verdict, `out` gets the number of each tile's selected elements, or NaN if in doubt.
// For a report it gets each strip's part of each row, and the other two get a tile's summary.
KERNEL void strips(JOB_PARAMETERS, ARGUMENT StripOptions options, GLOBAL double* out,
                   GLOBAL Judgement* judgements, GLOBAL Measures* measures,
                   LIST_PARAMETERS(LinePart)) {
  SHARED double slots[MAX_THREADS];
  SHARED Stage stage;
  Pair pair = JOB_PAIR;
  LineList list = LINE_LIST;
  const Reduction* lines = &job.reduction;
  Reduction rows = *lines;
  rows.squared_rtol = options.squared_rtol, rows.squared_allowance = options.squared_allowance;
  rows.squared_negligible = options.squared_negligible;

  u32 all = (u32)(job.range.end - job.range.start), groups = (all + GROUP - 1) / GROUP;
  u32 strip_count = (groups - 1) / (u32)job.tile_len + 1;
  u32 band = TILE / strip_count, strip = TILE % strip_count;
  u32 start = strip * groups / strip_count * GROUP;
  u32 width = min((strip + 1) * groups / strip_count * GROUP, all) - start;
  Lattice order = lines->sampled;
  u32 height = (u32)lesser(order.count, order.len - band * order.count);

  LineSums columns[COLUMNS_PER_THREAD], none = {0};
  EACH(k, COLUMNS_PER_THREAD) columns[k] = none;
  double compared = 0;
  Walk walk = {0};
  Summary summary;
  if (MEASURES) {
    u64 first = band * order.count * order.step % order.len * lines->row_len + start;
    Range first_part = {first, first + width};
    start_summary(&summary);
    choose_origins(&summary.measures, &options.scan.frame, pair, first_part);
    start_walk(&walk, &summary);
  }
#pragma unroll 1
  for (u32 done = 0; done < height; done += TEAMS) {
    // The multiples of the lattice's step go on to meet every row.
    u32 turn = done + THREAD / TEAM, lanes_before = THREAD % TEAM * GROUP;
    u64 row = (band * order.count + turn) * order.step % order.len;
    u64 origin = row * lines->row_len + job.range.start + start;
    u32 skew = (u32)origin % GROUP;
    u64 first = origin - skew + lanes_before;
    Group group;
    group.selected = 0;
    if (turn < height && lanes_before < skew + width) {
      u32 to = min(skew + width - lanes_before, (u32)GROUP);
      take_group(&group, pair, first, lanes_before == 0 ? skew : 0, to);
    }
    if (band == 0) put_on_stage(&stage, &job, &group, skew);
    if (MEASURES) {
      walk.sums = none;
      if (group.selected != 0) report_group(&walk, &summary, pair, &options.scan, first, &group);
      LineSums part = team_sums(slots, &job, TEAM, width, walk.sums);
      if (THREAD % TEAM == 0 && turn < height) {
        GLOBAL double* own = out + (row * strip_count + strip) * PART_LEN;
        own[0] = part.compared, own[1] = part.error, own[2] = part.size;
      }
    } else if (has_rows(&job)) {
      LineSums part = none;
      bool is_clear =
          group.selected == 0 || clear_group(&part, pair, options.scan.screen, first, &group);
      part = team_sums(slots, &job, TEAM, width, part);
      is_clear &= part.compared == 0 || is_surely_within(&rows, part, 1);
      compared += is_clear ? (double)COUNT_ONES(group.selected) : NOT_A_NUMBER;
    }
    if (band != 0) continue;
    BARRIER();
    EACH(k, COLUMNS_PER_THREAD) {
      u32 column = k * MAX_THREADS + THREAD;
      if (column < width) add_staged(&columns[k], &stage, &job, column);
    }
    BARRIER();
  }

  EACH(k, COLUMNS_PER_THREAD) columns[k].len = height;
  if (MEASURES) {
    if (band == 0) list_for_report(slots, list, &job, start, width, columns);
    finish_walk(&walk, &summary, &job);
    publish_summary(slots, &job, (double)height * width, &summary, judgements, measures);
    return;
  }
  EACH(k, COLUMNS_PER_THREAD) {
    u32 column = k * MAX_THREADS + THREAD;
    if (band == 0 && column < width) list_column(list, &job, start + column, columns[k]);
  }
  if (!has_rows(&job)) return;
  compared = tile_sum(slots, compared);
  if (THREAD == 0) out[TILE] = compared;
}
