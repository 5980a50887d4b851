/*
 * Fixing the settings that could change a name's meaning or a value's spelling.
 *
 * Each pin_ function returns a level to give to unpin_settings(). An error unpins by itself.
 */
#ifndef INCQL_PINNED_H
#define INCQL_PINNED_H

extern int pin_search_path(void);

/* search_path, and every setting that type input and output depend on. */
extern int pin_value_settings(void);

/*
 * search_path, and plans that use indexes and are made once. It is for statements that look a few
 * rows up in tables whose size swings faster than their statistics.
 */
extern int pin_index_plans(void);

/* Adds one setting to the innermost level. */
extern void pin_setting(const char *name, const char *value);

extern void unpin_settings(int nest_level);

#endif
