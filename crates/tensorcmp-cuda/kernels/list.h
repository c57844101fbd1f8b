// A list in device memory, to which threads add the few records that the host must see.
#pragma once
#include "platform.h"

// A kernel's last parameters. `count` starts at zero, and goes on counting when `listed` is full.
// `lists_any` is in the host's memory, so that it need not ask for an empty list.
#define LIST_PARAMETERS(Record) \
  GLOBAL Record *listed, GLOBAL u64 *count, volatile GLOBAL u8 *lists_any

#define ROOM_FOR(Record) (LIST_LEN / sizeof(Record))

FN u64 take_place(GLOBAL u64* count, volatile GLOBAL u8* lists_any) {
  u64 place = TAKE_TICKET(count);
  if (place == 0) *lists_any = 1;
  return place;
}
