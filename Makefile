EXTENSION = pg_incql_evidence
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(EXTENSION).control)
PG_CONFIG ?= pg_config

# These set the machine up first, so they must work before the server's headers are installed.
SCRIPT_TARGETS = demo psql compare test test-all test-upgrade test-install test-sanitize fuzz \
	coverage soak lint bench dist deb reference freeze

ifneq ($(filter $(SCRIPT_TARGETS),$(MAKECMDGOALS)),)

.PHONY: $(SCRIPT_TARGETS)
.NOTPARALLEL:

# In the environment, and not expanded: a URI may hold a password, and that a dollar sign.
unexport SOURCE TARGET
compare: export INCQL_SOURCE := $(value SOURCE)
compare: export INCQL_TARGET := $(value TARGET)

$(SCRIPT_TARGETS):
	@PG_CONFIG='$(PG_CONFIG)' scripts/$@ $(ONLY)

else

MODULE_big = $(EXTENSION)
OBJS = $(patsubst %.c,%.o,$(sort $(wildcard src/*.c src/*/*.c)))
CREATE_SQL = $(EXTENSION)--$(EXTVERSION).sql
PREVIOUS = $(patsubst sql/updates/from-%,%,$(wildcard sql/updates/from-*))
UPDATE_SQL = $(PREVIOUS:%=$(EXTENSION)--%--$(EXTVERSION).sql)
DATA = $(wildcard sql/updates/$(EXTENSION)--*.sql)
DATA_built = $(CREATE_SQL) $(UPDATE_SQL)
REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = --encoding=UTF8 --no-locale
ISOLATION = $(sort $(basename $(notdir $(wildcard test/specs/*.spec))))
ISOLATION_OPTS = --inputdir=test --encoding=UTF8 --no-locale
CLI_OBJS = $(patsubst %.c,%.o,$(sort $(wildcard cli/*.c)))
SCRIPTS_built = cli/incql
MARIADB_CONFIG ?= $(shell command -v mariadb_config)
MYSQL_MODULE = $(EXTENSION)_mysql$(DLSUFFIX)
MYSQL_OBJS = src/mysql/connector/connector.o
EXTRA_CLEAN = $(OBJS:.o=.d) $(CLI_OBJS) $(CLI_OBJS:.o=.d) cli/store.sql.inc .build-target
EXTRA_CLEAN += $(MYSQL_MODULE) $(MYSQL_OBJS) $(MYSQL_OBJS:.o=.d)

PG_CPPFLAGS += -Isrc -I$(libpq_srcdir) -DINCQL_VERSION='"$(EXTVERSION)"'
PG_CFLAGS += -MMD -MP -fno-semantic-interposition
SHLIB_LINK_INTERNAL = $(libpq)
SHLIB_LINK += -lcrypto -lyaml -lpcre2-8 -lm

# Nothing here gains from JIT inlining, and bitcode would need clang to build.
override with_llvm = no

PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

ifeq ($(PORTNAME),linux)
SHLIB_LINK += -Wl,--version-script=src/exports.map
endif

# C99 lets a variable be declared where it gets its value.
override CFLAGS := $(filter-out -Wdeclaration-after-statement,$(CFLAGS))

$(CREATE_SQL): $(sort $(wildcard sql/install/*.sql)) sql/install
	cat $(filter %.sql,$^) > $@

# sql/updates/README.md explains the parts.
BY_HAND = $(sort $(wildcard sql/updates/from-$(PREVIOUS)/*.sql))
$(UPDATE_SQL): $(CREATE_SQL) $(wildcard sql/updates/*) $(BY_HAND)
	cat sql/updates/prologue.sql $(filter %.before.sql,$^) > $@
	awk -f sql/updates/replay.awk test/released/$(PREVIOUS)/$(EXTENSION)--$(PREVIOUS).sql $< >> $@
	cat /dev/null $(filter %.after.sql,$^) >> $@
.DELETE_ON_ERROR:

$(CLI_OBJS): override CPPFLAGS += -I$(includedir_internal)
cli/store.o: cli/store.sql.inc
cli/store.sql.inc: cli/store.sql
	od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' > $@
cli/incql: $(CLI_OBJS)
	$(CC) $(CFLAGS) $^ $(LDFLAGS) $(LDFLAGS_EX) -L$(pkglibdir) -lpgcommon -lpgport $(libpq) -lm -o $@

# The module that reads MySQL is built where MariaDB Connector/C is, unless MARIADB_CONFIG is empty.
ifneq ($(MARIADB_CONFIG),)
all: $(MYSQL_MODULE)
$(MYSQL_OBJS): override CPPFLAGS += $(shell $(MARIADB_CONFIG) --include)
$(MYSQL_MODULE): $(MYSQL_OBJS)
	$(CC) $(CFLAGS) $^ $(LDFLAGS) $(LDFLAGS_SL) -shared $(shell $(MARIADB_CONFIG) --libs) -o $@
install: install-mysql
install-mysql: $(MYSQL_MODULE) installdirs
	$(INSTALL_SHLIB) $< '$(DESTDIR)$(pkglibdir)/'
endif
uninstall: uninstall-mysql
uninstall-mysql:
	rm -f '$(DESTDIR)$(pkglibdir)/$(MYSQL_MODULE)'
.PHONY: install-mysql uninstall-mysql

# Objects built for one server, or with other flags, must not be linked for another.
BUILD_TARGET = $(includedir_server) $(VERSION) $(EXTVERSION) $(CC) $(CFLAGS)
.build-target: FORCE
	@echo '$(BUILD_TARGET)' | cmp -s - $@ || echo '$(BUILD_TARGET)' > $@
$(OBJS) $(CLI_OBJS) $(MYSQL_OBJS): .build-target
.PHONY: FORCE

-include $(OBJS:.o=.d) $(CLI_OBJS:.o=.d) $(MYSQL_OBJS:.o=.d)

endif
