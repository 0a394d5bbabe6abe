# Installs dist/, or packs it. The prefix is relocatable, so both only copy files.

PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
PACKAGE := tutti-$(VERSION)-linux-$(MACHINE)
# Not every shell expands the tilde in PREFIX=~/opt.
DESTINATION = $(DESTDIR)$(if $(filter ~/%,$(firstword $(PREFIX))),$(subst ~/,$(HOME)/,$(PREFIX)),$(PREFIX))
MANIFEST := share/tutti/installed-files

include tools/packaging/development.mk

.PHONY: install uninstall package

all: $(DIST)/lib/pkgconfig/tutti.pc $(DIST)/share/tutti/LICENSE-MIT $(DIST)/share/tutti/LICENSE-APACHE

$(DIST)/lib/pkgconfig/tutti.pc: tools/packaging/tutti.pc.in Cargo.toml
	mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/' $< >$@

all: $(DIST)/share/modulefiles/tutti/$(VERSION)
$(DIST)/share/modulefiles/tutti/$(VERSION): tools/packaging/modulefile ; install -D -m 644 $< $@

$(DIST)/share/tutti/%: % ; install -D -m 644 $< $@

# Under sudo there is usually no cargo, and then dist/ is installed as it is.
install: $(if $(shell command -v $(CARGO)),all)
	@test -x $(DIST)/bin/mpiexec || { echo "Run make first."; exit 1; }
	umask 022 && mkdir -p "$(DESTINATION)" && cp -RP --remove-destination $(DIST)/. "$(DESTINATION)"
	find $(DIST) ! -type d -printf '%P\n' >"$(DESTINATION)/$(MANIFEST)"

uninstall:
	@test -f "$(DESTINATION)/$(MANIFEST)" || { echo "Tutti is not installed in $(DESTINATION)."; exit 1; }
	cd "$(DESTINATION)" && xargs -d '\n' rm -f <$(MANIFEST) && rm $(MANIFEST)
	cd "$(DESTINATION)" && find include/tutti lib/tutti share/tutti share/modulefiles/tutti -type d -empty -delete

package: all
	mkdir -p target
	tar -czf target/$(PACKAGE).tar.gz --owner=0 --group=0 --transform 's,^$(notdir $(DIST)),$(PACKAGE),S' -C $(dir $(DIST)) $(notdir $(DIST))
