# install, uninstall and deb; docs/install.md describes them. The top Makefile includes this file.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
ZSHDIR ?= $(DATADIR)/zsh/site-functions

# `sandbox` looks here for the copy that the AppArmor profile names.
HELPERDIR = $(BINDIR)/../libexec/agentsbx

PACKAGING := contrib/packaging
LINKED_POLICIES := default strict packages workbench

.PHONY: install uninstall deb

# The binary is renamed into place, so a sandbox that starts meanwhile finds the old or the new one.
define install_files
	install -D -m 755 $(BIN) "$(DESTDIR)$(BINDIR)/.agentsbx.new"
	mv -f "$(DESTDIR)$(BINDIR)/.agentsbx.new" "$(DESTDIR)$(BINDIR)/agentsbx"
	install -D -m 755 $(BIN) "$(DESTDIR)$(HELPERDIR)/.rootless.new"
	mv -f "$(DESTDIR)$(HELPERDIR)/.rootless.new" "$(DESTDIR)$(HELPERDIR)/rootless"
	install -D -m 644 contrib/apparmor/agentsbx "$(DESTDIR)$(DATADIR)/agentsbx/apparmor/agentsbx"
	for name in $(LINKED_POLICIES); do ln -sfn agentsbx "$(DESTDIR)$(BINDIR)/agentsbx-$$name" || exit; done
	install -D -m 644 $(PACKAGING)/man/agentsbx.1 "$(DESTDIR)$(MANDIR)/man1/agentsbx.1"
	install -D -m 644 $(PACKAGING)/man/agentsbx-policy.5 "$(DESTDIR)$(MANDIR)/man5/agentsbx-policy.5"
	install -D -m 644 $(PACKAGING)/completion/agentsbx.bash "$(DESTDIR)$(DATADIR)/bash-completion/completions/agentsbx"
	install -D -m 644 $(PACKAGING)/completion/agentsbx.zsh "$(DESTDIR)$(ZSHDIR)/_agentsbx"
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/doc/agentsbx" $(wildcard README.md docs/*.md)
endef

install: $(BIN)
	$(install_files)

# This takes the links that `agentsbx setup --policy` made too. Policies and logs stay.
uninstall:
	[ ! -d "$(DESTDIR)$(BINDIR)" ] || find "$(DESTDIR)$(BINDIR)/" -maxdepth 1 -name 'agentsbx-*' -lname agentsbx -delete
	rm -f "$(DESTDIR)$(BINDIR)/agentsbx" "$(DESTDIR)$(ZSHDIR)/_agentsbx" \
		"$(DESTDIR)$(MANDIR)/man1/agentsbx.1" "$(DESTDIR)$(MANDIR)/man5/agentsbx-policy.5" \
		"$(DESTDIR)$(DATADIR)/bash-completion/completions/agentsbx"
	rm -rf "$(DESTDIR)$(DATADIR)/doc/agentsbx" "$(DESTDIR)$(DATADIR)/agentsbx/apparmor" "$(DESTDIR)$(HELPERDIR)"

DEB_STAGE = $(abspath $(BUILD))/deb

deb: override DESTDIR = $(DEB_STAGE)/debian/agentsbx
deb: override PREFIX = /usr
deb: override ZSHDIR = /usr/share/zsh/vendor-completions
deb: $(BIN)
	rm -rf "$(DEB_STAGE)"
	$(install_files)
	$(PACKAGING)/deb/build "$(DEB_STAGE)" $(VERSION) "$(abspath $(BUILD))"
