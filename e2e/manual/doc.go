// Package manual tests the manual: it runs the commands of the README, the tutorials and the guides, and follows
// every link.
//
// A page is run from top to bottom by one bash, as root, in an empty folder. It has mount, PID and network
// namespaces of its own, in which /tmp, /run, /srv, /mnt, /home and /var/lib are empty, and changes to /etc are private.
//
// In a block marked "console", a line that starts with "$ " is a command. A line that ends in a backslash continues it.
// The lines up to the next command are what it must print, on stdout and stderr together. It must exit with 0, unless
// the next command is "echo $?". A command that ends in "&" may print its lines at any time.
//
// Output is compared line by line, without blank lines, and with every run of blanks as one:
//
//   - "..." stands for any text, and on a line of its own for any lines.
//   - A duration, a size, a percentage, a date or a time of day stands for any other. Other numbers must be equal.
//
// A block with title="NAME" after its language is written to the file NAME. Other blocks run only through "block".
//
// These comments, which the reader does not see, speak to the test:
//
//	<!-- needs: PROGRAM... -->     a program, or an absolute path, which may hold "*"
//	<!-- images: REFERENCE... -->  a registry on the page's loopback serves these, under their registries' names
//	<!-- tag: frameworks -->       the rest of the page runs only under that build tag
//	<!-- test: COMMAND -->
//
// Every image is a small Python, with a stand-in for the package humanize. The repository team/app wants the password
// "secret".
//
// COMMAND must succeed, and its output is not compared. It can use $SOURCE, which is the source tree, and these:
//
//	dev FLAGS...         starts "rungd dev", with 4 CPU and 8GiB unless FLAGS say otherwise, and waits for it
//	terminal 'COMMANDS'  does the same through the page's own commands, of which the last is "sudo rungd dev"
//	in_source_tree       makes "bin/" and "make build" work in this folder
//	block N              prints the page's Nth block marked "sh", which is for commands whose output the page cannot show
//	await 'COMMAND'      runs COMMAND until it succeeds
package manual
