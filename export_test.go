package databucket

// WaitingReads is how many reads are waiting to go out together.
func (s *Store) WaitingReads() int {
	s.repo.shared.mu.Lock()
	defer s.repo.shared.mu.Unlock()
	return len(s.repo.shared.waiting)
}
