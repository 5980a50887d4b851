/*
 * An invertible Bloom lookup table that names the keys whose rows differ.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"

#include "digest/sketch.h"

#define TABLES 3
#define INDEX_BITS 21

/* With one locator in it, located / weight is that locator, and checked / weight its mix. */
typedef struct Cell
{
	uint64 weight;
	uint64 located;
	uint64 checked;
} Cell;

struct Sketch
{
	int width;
	Cell cells[FLEXIBLE_ARRAY_MEMBER];
};

static inline uint64
add(uint64 a, uint64 b)
{
	uint64 room = SKETCH_PRIME - b;

	return a - room + (a < room ? SKETCH_PRIME : 0);
}

static inline uint64
negate(uint64 a)
{
	return a == 0 ? 0 : SKETCH_PRIME - a;
}

static inline uint64
multiply(uint64 a, uint64 b)
{
	uint128 product = (uint128) a * b;

	/* 2^64 is SKETCH_PRIME_GAP here, so the upper half folds into the lower. */
	product = (product >> 64) * SKETCH_PRIME_GAP + (uint64) product;
	return add(sketch_reduce((uint64) product), (uint64) (product >> 64) * SKETCH_PRIME_GAP);
}

/* By Fermat's little theorem. */
static uint64
invert(uint64 a)
{
	uint64 inverse = 1;

	for (uint64 exponent = SKETCH_PRIME - 2; exponent != 0; exponent >>= 1)
	{
		if (exponent & 1)
			inverse = multiply(inverse, a);
		a = multiply(a, a);
	}
	return inverse;
}

static inline uint64
mix_locator(uint64 locator)
{
	return mix_bits(locator + UINT64CONST(0x9E3779B97F4A7C15));
}

static inline int
cell_index(const Sketch *sketch, uint64 mixed, int table)
{
	uint64 bits = mixed >> (INDEX_BITS * table) & ((1 << INDEX_BITS) - 1);

	return table * sketch->width + (int) (bits * sketch->width >> INDEX_BITS);
}

static inline void
add_cell(Cell *cell, Cell part)
{
	cell->weight = add(cell->weight, part.weight);
	cell->located = add(cell->located, part.located);
	cell->checked = add(cell->checked, part.checked);
}

static inline Cell
negate_cell(Cell cell)
{
	return (Cell){negate(cell.weight), negate(cell.located), negate(cell.checked)};
}

static void
require_size(bool condition)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("a sketch has the wrong size"));
}

static Size
sketch_size(int64 width)
{
	return offsetof(Sketch, cells) + sizeof(Cell) * TABLES * width;
}

Sketch *
sketch_copy(const Sketch *sketch, MemoryContext memory)
{
	return memcpy(MemoryContextAlloc(memory, sketch_size(sketch->width)), sketch,
				  sketch_size(sketch->width));
}

Sketch *
sketch_create(int64 cells)
{
	require_size(cells > 0 && cells <= SKETCH_MAX_CELLS);

	Sketch *sketch = palloc0(sketch_size(cells));

	sketch->width = (int) cells;
	return sketch;
}

void
sketch_add_rows(Sketch *sketch, const SketchRow *rows, int count)
{
	for (int i = 0; i < count; i++)
	{
		uint64 mixed = mix_locator(rows[i].locator);
		uint64 weight = sketch_reduce(rows[i].hash);
		Cell part = {weight, multiply(weight, rows[i].locator), multiply(weight, mixed)};

		for (int table = 0; table < TABLES; table++)
			add_cell(&sketch->cells[cell_index(sketch, mixed, table)], part);
	}
}

void
sketch_add(Sketch *sketch, const Sketch *part)
{
	require_size(sketch->width == part->width);
	for (int i = 0; i < TABLES * sketch->width; i++)
		add_cell(&sketch->cells[i], part->cells[i]);
}

void
sketch_subtract(Sketch *sketch, const Sketch *part)
{
	require_size(sketch->width == part->width);
	for (int i = 0; i < TABLES * sketch->width; i++)
		add_cell(&sketch->cells[i], negate_cell(part->cells[i]));
}

/* If the cell holds one locator, takes that out of all its cells. */
static bool
peel(Sketch *sketch, int index, uint64 *locator)
{
	Cell cell = sketch->cells[index];

	if (cell.weight == 0)
		return false;
	*locator = multiply(cell.located, invert(cell.weight));

	uint64 mixed = mix_locator(*locator);

	if (cell.checked != multiply(cell.weight, mixed))
		return false;
	for (int table = 0; table < TABLES; table++)
		add_cell(&sketch->cells[cell_index(sketch, mixed, table)], negate_cell(cell));
	return true;
}

uint64 *
sketch_locators(Sketch *sketch, int *count)
{
	int cells = TABLES * sketch->width;
	uint64 *locators = palloc(sizeof(uint64) * cells);
	int before;

	*count = 0;
	do
	{
		before = *count;
		for (int i = 0; i < cells && *count < cells; i++)
		{
			CHECK_FOR_INTERRUPTS();
			*count += peel(sketch, i, &locators[*count]);
		}
	} while (*count > before);

	for (int i = 0; i < cells; i++)
		if (sketch->cells[i].weight != 0)
			return NULL;
	return locators;
}

void
sketch_send(StringInfo message, const Sketch *sketch)
{
	pq_sendint32(message, sketch->width);
	for (int i = 0; i < TABLES * sketch->width; i++)
	{
		pq_sendint64(message, sketch->cells[i].weight);
		pq_sendint64(message, sketch->cells[i].located);
		pq_sendint64(message, sketch->cells[i].checked);
	}
}

Sketch *
sketch_receive(StringInfo message)
{
	Sketch *sketch = sketch_create(pq_getmsgint(message, 4));

	for (int i = 0; i < TABLES * sketch->width; i++)
	{
		sketch->cells[i].weight = sketch_reduce(pq_getmsgint64(message));
		sketch->cells[i].located = sketch_reduce(pq_getmsgint64(message));
		sketch->cells[i].checked = sketch_reduce(pq_getmsgint64(message));
	}
	return sketch;
}
