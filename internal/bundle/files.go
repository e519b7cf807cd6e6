package bundle

// File is a regular file or a link, as the index has it.
type File struct {
	Name string
	Size int64
	Link bool
}

// Files lists those whose names match, or that are under a directory which does, in the bundle's order. It reads nothing.
func (b *Bundle) Files(match func(name string) bool) (files []File) {
	for _, f := range b.matching(match) {
		if !f.Mode().IsDir() {
			files = append(files, File{Name: nameOf(f), Size: int64(f.UncompressedSize64), Link: isLink(f)})
		}
	}
	return files
}
