/*
 * A temporary file of byte strings.
 */
#include "postgres.h"

#include "storage/buffile.h"
#include "utils/resowner.h"

#include "common/spill.h"

struct Spill
{
	MemoryContext memory;
	ResourceOwner owner;
	BufFile *file;
	int end_segment;
	off_t end_offset;
};

Spill *
spill_begin(void)
{
	Spill *spill = palloc(sizeof(Spill));

	*spill = (Spill){.memory = CurrentMemoryContext, .owner = CurrentResourceOwner};
	return spill;
}

static void
seek(Spill *spill, int segment, off_t offset)
{
	if (BufFileSeek(spill->file, segment, offset, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not seek in a temporary file"));
}

Spilled
spill_write(Spill *spill, const void *bytes, Size length)
{
	/* A segment has at most 1 GB, and so has a string. */
	Spilled place = {spill->end_segment, (int32) spill->end_offset, (int32) length};

	if (spill->file == NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(spill->memory);
		ResourceOwner owner = CurrentResourceOwner;

		CurrentResourceOwner = spill->owner;
		spill->file = BufFileCreateTemp(false);
		CurrentResourceOwner = owner;
		MemoryContextSwitchTo(outer);
	}
	seek(spill, spill->end_segment, spill->end_offset);
	BufFileWrite(spill->file, (void *) bytes, length);
	BufFileTell(spill->file, &spill->end_segment, &spill->end_offset);
	return place;
}

char *
spill_read(Spill *spill, Spilled place)
{
	char *bytes = palloc_extended((Size) place.length + 1, MCXT_ALLOC_HUGE);

	seek(spill, place.segment, place.offset);
	if (BufFileRead(spill->file, bytes, place.length) != (size_t) place.length)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not read from a temporary file"));
	bytes[place.length] = '\0';
	return bytes;
}

void
spill_end(Spill *spill)
{
	if (spill->file != NULL)
		BufFileClose(spill->file);
	pfree(spill);
}
